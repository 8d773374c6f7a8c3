// Wide loads and stores, asynchronous copies, and the newer names of state spaces.
#include <algorithm>

#include "ptx/declaration.hpp"
#include "ptx/lower/parameters.hpp"
#include "ptx/lower/rule.hpp"
#include "ptx/lower/rules/values.hpp"

namespace gpushim::ptx {
namespace {

// The manual treats a vector access as its elements, in no order, so splitting it loses nothing.
void split_in_two(const Instruction& in, Emitter& out) {
  const bool loads = in.name() == "ld";
  const int count = in.has("v8") ? 8 : 4;
  const int size = 32 / count;
  std::vector<std::string> values = out.elements(out.operand(loads ? 0 : 1), count);
  const std::string address = out.operand(loads ? 1 : 0);
  if (in.operands.size() < 2) return;
  if (loads)
    std::ranges::for_each(values, [&](std::string& value) {
      if (value == "_") value = out.fresh(size == 4 ? 'r' : 'd');
    });
  const auto access = [&](int first, int elements) {
    Instruction part = in.with("v8|v4", elements == 1 ? "" : fmt::format("v{}", elements));
    const auto start = values.begin() + first;
    part.operands[loads ? 0 : 1] = elements == 1 ? *start : braced({start, start + elements});
    part.operands[loads ? 1 : 0] = offset_address(address, first * size);
    out.emit(part);
  };
  // A store leaves the memory under "_" alone.
  const int step = std::ranges::find(values, "_") == values.end() ? count / 2 : 1;
  for (int first = 0; first < count; first += step) {
    if (values[first] != "_") access(first, step);
  }
}

// Registers of .b128 have been declared as .v2 .b64.
void as_two_words(const Instruction& in, Emitter& out) {
  if (in.name() != "mov") return out.emit(in.with("b128", "v2.b64"));
  const auto words = [&](const std::string& operand) {
    std::vector<std::string> found = out.elements(operand);
    if (found.size() != 4) return out.elements(operand, 2);
    return std::vector{braced({found[0], found[1]}), braced({found[2], found[3]})};
  };
  const auto to = words(out.operand(0));
  const auto from = words(out.operand(1));
  for (const int i : {0, 1}) {
    if (to[i] != "_" && to[i] != "{_,_}") out.emit({"mov.b64", {to[i], from[i]}});
  }
}

void zero_fill(const Instruction& in, Emitter& out) {
  const bool shared = in.has("shared*");
  out.emit(R"(
    $take #r_left, $1;
    #L_next:
    setp.eq.u32 #p_done, #r_left, 0;
    @#p_done bra #L_done;
    st$space.u64 [$at], 0;
    add.u$bits $at, $at, 8;
    sub.u32 #r_left, #r_left, 8;
    bra #L_next;
    #L_done:)",
           {{"take", out.bits_of(out.operand(1)) == 64 ? "cvt.u32.u64" : "mov.u32"},
            {"at", out.address(out.operand(0), shared ? 32 : 64)},
            {"space", shared ? ".shared" : ""},
            {"bits", shared ? 32 : 64}});
}

// Reads no byte past the size that was asked for. Sizes other than none and all are rare.
void copy_partial_bytes(Emitter& out) {
  out.emit(R"(
    setp.eq.or.u32 #p_done, $3, 0, #p_whole;
    @#p_done bra #L_done;
    mov.u32 #r_left, $3;)");
  out.emit(R"(
    #L_next:
    ld.global.u8 #h_byte, [$from];
    st.shared.u8 [$to], #h_byte;
    add.u64 $from, $from, 1;
    add.u32 $to, $to, 1;
    sub.u32 #r_left, #r_left, 1;
    setp.ne.u32 #p_more, #r_left, 0;
    @#p_more bra #L_next;
    #L_done:)",
           {{"to", out.address(out.operand(0), 32)}, {"from", out.address(out.operand(1), 64)}});
}

bool ignores_source_by_predicate(const Instruction& in, Emitter& out) {
  return in.operands.size() > 3 &&
         (in.operands[3].starts_with('!') || out.bits_of(in.operands[3]) == 1);
}

// A copy that is complete at once satisfies every later wait.
void copy_now(const Instruction& in, Emitter& out) {
  const std::uint64_t bytes = parse_literal(out.operand(2)).value_or(0);
  if (bytes != 4 && bytes != 8 && bytes != 16) return out.refuse("its size is not 4, 8 or 16");
  const bool conditional = in.operands.size() > 3 && parse_literal(in.operands[3]) != bytes;
  const bool by_predicate = ignores_source_by_predicate(in, out);
  std::vector<std::string> words(bytes / 4);
  for (std::string& word : words) {
    word = out.fresh('r');
    if (conditional) out.emit({"mov.b32", {word, "0"}});
  }
  if (by_predicate) {
    out.emit("not.pred #p_whole, $3;");
  } else if (conditional) {
    out.emit("setp.ge.u32 #p_whole, $3, $2;");
  }
  out.emit(R"(
    ${guard}ld.global$cache$vector.b32 $words, $1;
    st.shared$vector.b32 $0, $words;)",
           {{"guard", conditional ? "@#p_whole " : ""},
            {"cache", in.dotted("cg")},
            {"vector", bytes == 4 ? "" : fmt::format(".v{}", words.size())},
            {"words", bytes == 4 ? words[0] : braced(words)}});
  if (conditional && !by_predicate) copy_partial_bytes(out);
}

// Of the optional operands, only the predicate is newer than the instruction.
void copy_sized_by_predicate(const Instruction& in, Emitter& out) {
  if (!ignores_source_by_predicate(in, out)) return out.keep();
  Instruction sized = in;
  sized.operands[3] = "#r_size";
  out.emit("selp.u32 #r_size, 0, $2, $3;");
  out.emit(sized);
}

void plain_shared(const Instruction& in, Emitter& out) { out.emit(in.with("shared::*", "shared")); }
void plain_param(const Instruction& in, Emitter& out) { out.emit(in.with("param::*", "param")); }
// No other thread can see local memory.
void drop_volatile(const Instruction& in, Emitter& out) { out.emit(in.without("volatile")); }

constexpr Rule kMemoryRules[] = {
    {"ld|st v8 b32|u32|s32|f32", {100, {8, 8}}, split_in_two},
    {"ld|st v4 b64|u64|s64|f64", {100, {8, 8}}, split_in_two},
    {"ld|ldu|st|mov b128", {70, {8, 3}}, as_two_words},
    {"st bulk", {100, {8, 6}}, zero_fill},
    {"cp async ca|cg", {80, {7, 0}}, copy_now},
    {"cp async commit_group|wait_group|wait_all", {80, {7, 0}}, drop},
    {"ld|st volatile local", {0, {9, 1}}, drop_volatile},
    {"ld|st|cvta|isspacep param::*", {0, {8, 3}}, plain_param},
    {"cvta param* !to", {70, {7, 7}}, address_in_parameter_copy},
    {"cvta|isspacep param*",
     {70, {7, 7}},
     nullptr,
     "generic addresses of parameters need sm_70 and PTX 7.7"},
    // libcu++ asks this of every barrier. Without clusters, the window is the block's own.
    {"cvta|isspacep shared::cluster", {90, {7, 8}}, plain_shared},
    {"* shared::cta", {0, {7, 8}}, plain_shared},
    {"cp async ca|cg", {80, {7, 5}}, copy_sized_by_predicate},
};

}  // namespace

Rules memory_rules() { return kMemoryRules; }

}  // namespace gpushim::ptx
