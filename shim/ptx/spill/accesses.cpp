#include "ptx/spill/accesses.hpp"

#include "base/text.hpp"
#include "ptx/declaration.hpp"
#include "ptx/spill/slab.hpp"

namespace gpushim::ptx {
namespace {

// More than any GPU's shared memory, and far less than the window of generic addresses for it.
constexpr std::int64_t kBeyondAnySlab = 1 << 18;

// `far` is whether the address is not real. `address` is the global one that then stands for it.
constexpr std::string_view kOpenAccess = R"({
.reg .pred %gpushim_far, %gpushim_within;
.reg .b32 %gpushim_low, %gpushim_part, %gpushim_into;
.reg .b64 %gpushim_address;
)";

// The addition in global memory would flush subnormal numbers, which that in shared memory keeps.
constexpr std::string_view kAddFloatFar = R"(.reg .b32 %gpushim_old, %gpushim_seen, %gpushim_sum;
ld.volatile.global.b32 %gpushim_seen, {address};
__gpushim_add:
mov.b32 %gpushim_old, %gpushim_seen;
add.rn.f32 %gpushim_sum, %gpushim_old, {value};
atom{order}.global.cas.b32 %gpushim_seen, {address}, %gpushim_old, %gpushim_sum;
setp.ne.b32 %gpushim_far, %gpushim_seen, %gpushim_old;
@%gpushim_far bra __gpushim_add;
{result})";

// A lane whose row is not real has the instruction use its own row in place of it.
constexpr std::string_view kChooseRow = R"(setp.ge.s32 %gpushim_far, %gpushim_low, %gpushim_end;
cvt.u64.u32 %gpushim_address, %gpushim_low;
add.s64 %gpushim_address, %gpushim_address, %gpushim_bias;
sub.u32 %gpushim_into, %gpushim_low, %gpushim_end;
{}selp.b32 %gpushim_low, %gpushim_row, %gpushim_low, %gpushim_far;
mov.u32 %gpushim_part, %laneid;
setp.lt.and.u32 %gpushim_far, %gpushim_part, {}, %gpushim_far;
)";

constexpr std::string_view kCopyRow = R"(@!%gpushim_far bra __gpushim_copied;
.reg .v4 .b32 %gpushim_words;
ld.{}.v4.b32 %gpushim_words, [{}];
st.{}.v4.b32 [{}], %gpushim_words;
__gpushim_copied:
)";

constexpr std::string_view kSyncWarp = "bar.warp.sync -1;\n";

std::string base_into(const SpilledAccess& access, std::string_view destination, int bits) {
  const bool converts = access.base_bits != 0 && access.base_bits != bits;
  return converts ? fmt::format("cvt.u{}.u{} {}, {};\n", bits, access.base_bits, destination,
                                access.base)
                  : fmt::format("mov.b{} {}, {};\n", bits, destination, access.base);
}

std::string address_into(const SpilledAccess& access, std::string_view destination, int bits) {
  return base_into(access, destination, bits) +
         (access.rest.empty()
              ? ""
              : fmt::format("add.s{0} {1}, {1}, 0{2};\n", bits, destination, access.rest));
}

// %gpushim_into is how far into the slab the access is. Past its end lies another block's slab, so
// the address becomes one that faults, as the original would.
std::string kept_in_slab() {
  return fmt::format(R"(ld.const.u32 %gpushim_part, {};
setp.lt.u32 %gpushim_within, %gpushim_into, %gpushim_part;
selp.b64 %gpushim_address, %gpushim_address, 0, %gpushim_within;
)",
                     table_entry(offsetof(SpillTable, slab_bytes)));
}

std::optional<std::int64_t> small_offset(std::string_view rest) {
  if (rest.empty()) return 0;
  if (rest.starts_with('+')) rest.remove_prefix(1);
  const bool negative = rest.starts_with('-');
  const auto size = parse_literal(rest.substr(negative ? 1 : 0));
  if (!size || *size > kBeyondAnySlab) return std::nullopt;
  return static_cast<std::int64_t>(*size) * (negative ? -1 : 1);
}

// `text` as a scope, which the instruction's guard may skip.
std::string in_scope(const SpilledAccess& access, std::string_view text) {
  const std::string& guard = access.guard;
  const std::string skip =
      guard.empty() ? ""
                    : fmt::format("@{} bra __gpushim_done;\n",
                                  guard.starts_with('!') ? guard.substr(1) : '!' + guard);
  return fmt::format("{}{}{}__gpushim_done:\n}}", kOpenAccess, skip, text);
}

// `test` sets %gpushim_far. ptxas turns the branch into predicates. If it is given those, it works
// out the global addresses ahead of loops, and runs out of registers.
std::string near_or_far(const SpilledAccess& access, std::string_view test, std::string_view far) {
  return in_scope(access, fmt::format("{}@%gpushim_far bra __gpushim_if_far;\n{}\n"
                                      "bra __gpushim_done;\n__gpushim_if_far:\n{}\n",
                                      test, access.in.text(), far));
}

std::string in_global_memory(const SpilledAccess& access, const std::string& address) {
  Instruction in = access.in;
  if (in.has("add") && in.type() == "f32" && !in.has("v2|v4|v8") &&
      in.operands.size() > access.slot + 1) {
    const bool has_result = access.slot == 1 && in.operands[0] != "_";
    return fmt::format(
        kAddFloatFar, fmt::arg("address", address), fmt::arg("value", in.operands[access.slot + 1]),
        fmt::arg("order", in.dotted("relaxed|acquire|release|acq_rel")),
        fmt::arg("result",
                 has_result ? fmt::format("mov.b32 {}, %gpushim_old;", in.operands[0]) : ""));
  }
  in.operands[access.slot] = address;
  // With no space it takes a generic address, which a global one is too.
  return in.with("shared*|const", "global").text();
}

// One variable's end may be another's start, so the ends are tried first.
std::string constant_from_generic(const SpilledAccess& access,
                                  std::span<const BorrowedConstant> all) {
  std::string text = ".reg .b64 %gpushim_given, %gpushim_start, %gpushim_inside;\n";
  text += address_into(access, "%gpushim_given", 64);
  text += "cvta.to.const.u64 %gpushim_address, %gpushim_given;\n";
  for (const std::string_view comparison : {"eq", "lt"}) {
    for (const BorrowedConstant& one : all) {
      text += fmt::format(R"(ld.const.u64 %gpushim_start, {};
sub.u64 %gpushim_inside, %gpushim_given, %gpushim_start;
setp.{}.u64 %gpushim_far, %gpushim_inside, {};
mov.u64 %gpushim_start, {};
@%gpushim_far add.u64 %gpushim_address, %gpushim_start, %gpushim_inside;
)",
                          one.address, comparison, one.size, one.name);
    }
  }
  return in_scope(access,
                  fmt::format("{}mov.b64 {}, %gpushim_address;\n", text, access.in.operands[0]));
}

}  // namespace

std::string spill_access(const SpilledAccess& access) {
  if (!access.in.has("shared*")) {
    return near_or_far(
        access,
        fmt::format("{}sub.s64 %gpushim_address, %gpushim_address, %gpushim_window;\n"
                    "setp.lt.u64 %gpushim_far, %gpushim_address, {};\n",
                    address_into(access, "%gpushim_address", 64), kBeyondAnySlab),
        "cvt.u32.u64 %gpushim_into, %gpushim_address;\n"
        "add.s64 %gpushim_address, %gpushim_address, %gpushim_slab;\n" +
            kept_in_slab() + in_global_memory(access, "[%gpushim_address]"));
  }
  // With the offset kept apart, the test is one comparison of the base with a constant.
  const auto offset = small_offset(access.rest);
  return near_or_far(
      access,
      fmt::format("{}add.s32 %gpushim_part, %gpushim_end, {};\n"
                  "setp.ge.s32 %gpushim_far, %gpushim_low, %gpushim_part;\n",
                  (offset ? base_into : address_into)(access, "%gpushim_low", 32),
                  -offset.value_or(0)),
      "cvt.s64.s32 %gpushim_address, %gpushim_low;\n"
      "add.s64 %gpushim_address, %gpushim_address, %gpushim_bias;\n"
      "sub.u32 %gpushim_into, %gpushim_low, %gpushim_part;\n" +
          kept_in_slab() +
          in_global_memory(access, fmt::format("[%gpushim_address+{}]", offset.value_or(0))));
}

std::string spill_matrix_move(const SpilledAccess& access) {
  std::string text;
  Instruction in = access.in;
  if (in.has("shared*")) {
    text += address_into(access, "%gpushim_low", 32);
  } else {
    text += address_into(access, "%gpushim_address", 64);
    text += "cvta.to.shared.u64 %gpushim_address, %gpushim_address;\n";
    text += "cvt.u32.u64 %gpushim_low, %gpushim_address;\n";
    in = in.with("b16", "shared.b16");
  }
  in.operands[access.slot] = "[%gpushim_low]";
  text += fmt::format(kChooseRow, kept_in_slab(), in.has("x4") ? 32 : in.has("x2") ? 16 : 8);
  const bool loads = in.name() == "ldmatrix";
  if (loads) text += fmt::format(kCopyRow, "global", "%gpushim_address", "shared", "%gpushim_row");
  text += fmt::format("{0}{1}\n{0}", kSyncWarp, in.text());
  if (!loads) {
    text += fmt::format(kCopyRow, "shared", "%gpushim_row", "global", "%gpushim_address");
    text += kSyncWarp;
  }
  return in_scope(access, text);
}

std::string borrow_constant(const SpilledAccess& access, std::span<const BorrowedConstant> all) {
  if (access.in.has("to")) return constant_from_generic(access, all);
  std::string text = ".reg .b64 %gpushim_start;\nmov.b64 %gpushim_address, 0;\n";
  text += address_into(access, "%gpushim_low", 32);
  for (const BorrowedConstant& one : all) {
    text += fmt::format(R"(mov.u32 %gpushim_part, {0};
sub.u32 %gpushim_part, %gpushim_low, %gpushim_part;
setp.le.u32 %gpushim_far, %gpushim_part, {1};
ld.const.u64 %gpushim_start, {2};
@%gpushim_far mad.wide.u32 %gpushim_address, %gpushim_part, 1, %gpushim_start;
)",
                        one.name, one.size, one.address);
  }
  text += "setp.ne.u64 %gpushim_far, %gpushim_address, 0;\n";
  const bool converts = access.in.name() == "cvta";
  return near_or_far(
      access, text, in_global_memory(access, converts ? "%gpushim_address" : "[%gpushim_address]"));
}

}  // namespace gpushim::ptx
