// Atomics on vectors and on types that the GPU has none for. The loops are lock-free: one thread
// succeeds in each round, so they end on GPUs before sm_70 too.
#include "ptx/declaration.hpp"
#include "ptx/lower/rule.hpp"

namespace gpushim::ptx {
namespace {

// red has no destination, and so its address comes first.
std::size_t address_index(const Instruction& in) { return in.name() == "red" ? 0 : 1; }

bool wants_old_value(const Instruction& in, Emitter& out) {
  return in.name() == "atom" && out.operand(0) != "_";
}

// The manual promises atomicity for each element alone.
void one_for_each_element(const Instruction& in, Emitter& out) {
  const std::string_view vector = in.find("v2|v4|v8");
  const std::size_t count = vector[1] - '0';
  const std::size_t at = address_index(in);
  const auto values = out.elements(out.operand(at + 1), count);
  const auto results = wants_old_value(in, out) ? out.elements(out.operand(0), count)
                                                : std::vector<std::string>(count, "_");
  if (in.operands.size() < at + 2) return;
  Instruction scalar = in.without(vector);
  for (std::size_t i = 0; i < count; ++i) {
    if (at == 1) scalar.operands[0] = results[i];
    scalar.operands[at] = offset_address(in.operands[at], i * size_of_type(in.type()));
    scalar.operands[at + 1] = values[i];
    out.emit(scalar);
  }
}

// Emits the loop around `update`, which makes $new from $old and the operand $value.
void retry(const Instruction& in, Emitter& out, std::string_view address, std::string_view update) {
  const bool wide = in.has("f64");
  const std::string_view kind = wide ? "#d_" : "#r_";
  const std::string space = in.dotted("global|shared*");
  const std::initializer_list<Binding> names = {
      {"address", address},
      {"space", space},
      {"order", in.dotted("relaxed|acquire|release|acq_rel") + in.dotted("cta|cluster|gpu|sys")},
      {"bits", wide ? 64 : 32},
      {"seen", fmt::format("{}seen", kind)},
      {"old", fmt::format("{}old", kind)},
      {"new", fmt::format("{}new", kind)},
      {"value", out.operand(address_index(in) + 1)},
      {"operation",
       fmt::format("{}{}{}", in.find("add|min|max"), in.has("add") ? ".rn." : ".", in.type())},
  };
  out.emit(R"(
    ld.volatile$space.b$bits $seen, $address;
    #L_retry:
    mov.b$bits $old, $seen;)",
           names);
  out.emit(update, names);
  out.emit(R"(
    atom$order$space.cas.b$bits $seen, $address, $old, $new;
    setp.ne.b$bits #p_lost, $seen, $old;
    @#p_lost bra #L_retry;)",
           names);
}

void update_word(const Instruction& in, Emitter& out) {
  retry(in, out, out.operand(address_index(in)), "$operation $new, $old, $value;");
  if (!wants_old_value(in, out)) return;
  out.emit(in.has("f64") ? "mov.b64 $0, #d_old;" : "mov.b32 $0, #r_old;");
}

// The other half of the word is written back bit for bit, whatever it holds.
void update_half(const Instruction& in, Emitter& out) {
  const int bits = in.has("shared*") ? 32 : 64;
  const std::string word = out.address(out.operand(address_index(in)), bits);
  out.emit(R"(
    cvt.u32.u$bits #r_position, $word;
    and.b32 #r_position, #r_position, 2;
    shl.b32 #r_position, #r_position, 3;
    and.b$bits $word, $word, -4;)",
           {{"bits", bits}, {"word", word}});
  const std::string_view operation =
      in.has("cas") ? "setp.eq.b16 #p_equal, #h_old, $value; selp.b16 #h_new, $3, #h_old, #p_equal;"
                    : "$operation #h_new, #h_old, $value;";
  retry(in, out, fmt::format("[{}]", word),
        fmt::format(R"(
    shr.b32 #r_half, $old, #r_position;
    cvt.u16.u32 #h_old, #r_half;
    {}
    cvt.u32.u16 #r_half, #h_new;
    bfi.b32 $new, #r_half, $old, #r_position, 16;)",
                    operation));
  if (wants_old_value(in, out)) out.emit("mov.b16 $0, #h_old;");
}

// Scalar minimum and maximum on halves arise only from splitting a vector.
constexpr Needs kNoTarget = {.removed_in = 1};

constexpr Rule kAtomicRules[] = {
    {"atom|red v2|v4|v8", {90, {8, 1}}, one_for_each_element},
    {"atom|red min|max f16|bf16 !v2|v4|v8", kNoTarget, update_half},
    {"atom|red min|max f16x2|bf16x2 !v2|v4|v8", kNoTarget, update_word},
    {"atom|red add bf16", {90, {7, 8}}, update_half},
    {"atom|red add bf16x2", {90, {7, 8}}, update_word},
    {"atom|red add f16", {70, {6, 3}}, update_half},
    {"atom|red add f16x2", {60, {6, 2}}, update_word},
    {"atom|red add f64", {60, {5, 0}}, update_word},
    {"atom cas b16", {70, {6, 3}}, update_half},
};

}  // namespace

Rules atomic_rules() { return kAtomicRules; }

}  // namespace gpushim::ptx
