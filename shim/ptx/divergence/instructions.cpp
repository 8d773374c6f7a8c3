#include "ptx/divergence/instructions.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"
#include "ptx/declaration.hpp"
#include "ptx/instruction.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::divergence {

struct InstructionReader::Reading {
  const Form& form;
  std::vector<std::string_view> operands;
  Builder& out;

  std::string_view operand(std::size_t i) const { return i < operands.size() ? operands[i] : ""; }
  Id source(std::size_t i) const { return out.source(operand(i), form.op.bits); }
  std::vector<Id> sources(std::size_t first = 1) const {
    std::vector<Id> all;
    for (std::size_t i = first; i < operands.size(); ++i) all.push_back(source(i));
    return all;
  }
  Op op(Code code, std::vector<Id> inputs) const {
    Op made = form.op;
    made.code = code;
    made.inputs = std::move(inputs);
    return made;
  }
  // Several destinations each get some part of the result.
  void assign(Op made) const {
    if (operand(0).find_first_of("{|") == std::string_view::npos)
      return out.assign(operand(0), std::move(made));
    const Id whole = out.emit(std::move(made));
    for (const std::string_view name : identifiers_in(operand(0)))
      out.assign(name, {.code = Code::kOther, .inputs = {whole}});
  }
};

namespace {

using Reading = InstructionReader::Reading;

void read_nothing(const Reading& /*in*/) {}
void read_other(const Reading& in) {
  if (!in.operand(0).starts_with('[')) in.assign(in.op(Code::kOther, in.sources()));
}
void read_varying(const Reading& in) {
  std::vector<Id> inputs = in.sources();
  inputs.push_back(in.out.emit(Code::kVarying, {}));
  if (!in.operand(0).starts_with('[')) in.assign(in.op(Code::kOther, std::move(inputs)));
}
void read_effect(const Reading& in) { in.out.emit(in.form.op); }
void read_active_mask(const Reading& in) { in.assign(in.form.op); }
void read_unary(const Reading& in) {
  Op op = in.op(in.form.op.code, {in.source(1)});
  op.number = in.form.result_bits;
  in.assign(std::move(op));
}
void read_binary(const Reading& in) {
  in.assign(in.op(in.form.op.code, {in.source(1), in.source(2)}));
}
void read_select(const Reading& in) {
  in.assign(in.op(Code::kSelect, {in.source(3), in.source(1), in.source(2)}));
}

void read_product(const Reading& in) {
  Op product = in.op(Code::kMultiply, {in.source(1), in.source(2)});
  product.bits = in.form.result_bits;
  for (Id& factor : product.inputs) {
    if (product.bits == in.form.op.bits) break;
    Op widen = in.op(Code::kConvert, {factor});
    widen.number = product.bits;
    factor = in.out.emit(std::move(widen));
  }
  if (in.operands.size() < 4) return in.assign(std::move(product));
  const Id addend = in.out.source(in.operand(3), product.bits);
  in.assign({.code = Code::kAdd, .bits = product.bits, .inputs = {in.out.emit(product), addend}});
}

void read_bit_field(const Reading& in) {
  const auto length = parse_literal(in.operand(3));
  if (!length || *length >= in.form.op.bits) return read_other(in);
  const Id shifted = in.out.emit(in.op(Code::kShiftRight, {in.source(1), in.source(2)}));
  in.assign(in.op(Code::kAnd, {shifted, in.out.constant((std::uint64_t{1} << *length) - 1)}));
}

void read_comparison(const Reading& in) {
  if (in.operands.size() != 3) return read_other(in);
  Op test = in.op(in.form.op.code, {in.source(1), in.source(2)});
  if (one_of(in.form.comparison, "gt|hi|le|ls")) std::swap(test.inputs[0], test.inputs[1]);
  if (one_of(in.form.comparison, "ne|neu|ge|hs|le|ls"))
    test = {.code = Code::kNot, .bits = 1, .inputs = {in.out.emit(test)}};
  in.assign(std::move(test));
}

Op access_at(const Reading& in, std::string_view address) {
  if (address.size() > 1) address = address.substr(1, address.size() - 2);
  Op op = in.form.op;
  if (const std::size_t plus = address.find('+'); plus != std::string_view::npos) {
    const std::string_view offset = trim(address.substr(plus + 1));
    const bool negative = offset.starts_with('-');
    if (const auto size = parse_literal(offset.substr(negative))) {
      op.number = static_cast<std::int32_t>(negative ? -*size : *size);
      address = address.substr(0, plus);
    }
  }
  op.inputs = {in.out.source(trim(address))};
  return op;
}

void read_access(const Reading& in) {
  const bool stores = in.form.op.code == Code::kStore;
  const std::string_view data = in.operand(stores ? 1 : 0);
  Op op = access_at(in, in.operand(stores ? 0 : 1));
  const bool is_list = data.starts_with('{');
  if (is_list) op.inputs[0] = in.out.emit(Code::kMove, {op.inputs[0]});  // it may be among them
  for (const auto element : pieces_of(is_list ? data.substr(1, data.size() - 2) : data)) {
    if (stores) {
      op.inputs = {op.inputs[0], in.out.source(element, op.bits)};
      in.out.emit(op);
    } else {
      in.out.assign(element, op);
    }
    op.number += op.bits / 8;
  }
}

void read_atomic(const Reading& in) {
  const std::size_t at = in.operand(0).starts_with('[') ? 0 : 1;
  Op op = access_at(in, in.operand(at));
  op.ordered = true;
  op.inputs.push_back(in.source(at + 1));
  if (op.code == Code::kCompareAndSwap) op.inputs.push_back(in.source(at + 2));
  if (at == 1) return in.assign(std::move(op));
  in.out.emit(std::move(op));
}

void read_mbarrier_test(const Reading& in) {
  Op op = access_at(in, in.operand(1));
  op.ordered = true;
  op.bits = 64;
  in.assign(in.op(Code::kOther, {in.out.emit(std::move(op)), in.source(2)}));
}

// The mask comes last. The old forms have none.
void read_masked(const Reading& in) {
  std::vector<Id> inputs = in.sources();
  const bool masked = in.form.op.opcode.find("sync") != std::string_view::npos && !inputs.empty();
  if (masked) inputs.pop_back();
  inputs.insert(inputs.begin(), masked ? in.out.source(in.operands.back(), kWarpSize)
                                       : in.out.emit(Code::kActiveMask, {}));
  const std::size_t needed = in.form.op.code == Code::kBroadcast ? 4 : 2;
  const Code code = inputs.size() < needed ? Code::kCollective : in.form.op.code;
  Op op = in.op(code, std::move(inputs));
  const std::size_t bar = in.operand(0).find('|');
  if (bar == std::string_view::npos) return in.assign(std::move(op));
  const Id result = in.out.emit(std::move(op));
  in.out.assign(trim(in.operand(0).substr(0, bar)), {.code = Code::kMove, .inputs = {result}});
  in.out.assign(trim(in.operand(0).substr(bar + 1)), {.code = Code::kVarying});
}

void read_election(const Reading& in) {
  const Id leader = in.out.emit(in.op(Code::kVote, {in.source(1)}));
  const std::size_t bar = in.operand(0).find('|');
  in.out.assign(trim(in.operand(0).substr(0, bar)), {.code = Code::kMove, .inputs = {leader}});
  in.out.assign(trim(in.operand(0).substr(bar + 1)),
                {.code = Code::kEqual, .inputs = {leader, in.out.source("%laneid")}});
}

void read_warp_barrier(const Reading& in) {
  in.out.emit(in.op(Code::kWarpBarrier, {in.source(0)}));
}

void read_barrier(const Reading& in) { in.out.emit(in.op(in.form.op.code, {in.out.constant(-1)})); }

void read_whole_warp(const Reading& in) {
  Op op = in.op(in.form.op.code, {in.out.constant(-1)});
  if (!in.operand(0).starts_with('[')) return in.assign(std::move(op));
  in.out.emit(std::move(op));
}

struct Row {
  std::string_view names;
  std::string_view modifiers;  // it has one of them
  Code code;
  void (*read)(const Reading&);
};

// With these, a result is not that of plain integer arithmetic.
constexpr std::string_view kNotPlain = "f*|bf*|tf32|e*|ue*|sat|hi|cc|s16x2|u16x2|pack";

// The first that fits.
constexpr Row kRows[] = {
    {"mov|cvta", "", Code::kMove, read_unary},
    {"ld|ldu", "", Code::kLoad, read_access},
    {"st", "", Code::kStore, read_access},
    {"atom", "cas", Code::kCompareAndSwap, read_atomic},
    {"atom|red", "exch|and|xor|dec", Code::kExchange, read_atomic},
    {"atom|red", "", Code::kAtomic, read_atomic},
    {"mbarrier", "test_wait|try_wait", Code::kLoad, read_mbarrier_test},
    {"mbarrier", "arrive|arrive_drop", Code::kAtomic, read_atomic},
    {"cp", "mbarrier", Code::kAtomic, read_atomic},
    {"membar|fence|nanosleep", "", Code::kFence, read_effect},
    {"activemask", "", Code::kActiveMask, read_active_mask},
    {"vote", "ballot", Code::kBallot, read_masked},
    {"vote|redux", "", Code::kVote, read_masked},
    {"match", "", Code::kMatch, read_masked},
    {"shfl", "idx", Code::kBroadcast, read_masked},
    {"shfl", "", Code::kShuffle, read_masked},
    {"elect", "", Code::kVote, read_election},
    {"bar", "warp", Code::kWarpBarrier, read_warp_barrier},
    {"bar|barrier", "red", Code::kBarrier, read_whole_warp},
    {"bar|barrier", "arrive", Code::kArrive, read_barrier},
    {"bar|barrier", "", Code::kBarrier, read_barrier},
    {"mma|wmma|ldmatrix|stmatrix|movmatrix", "", Code::kCollective, read_whole_warp},
    {"cp|pmevent|setmaxnreg|stackrestore|griddepcontrol", "", Code::kOther, read_nothing},
    // The carry flag is not followed.
    {"addc|subc|madc|alloca|stacksave", "", Code::kOther, read_varying},
    {"selp", "", Code::kSelect, read_select},
    {"setp", "f16x2|bf16x2", Code::kOther, read_other},
    {"setp", "eq|ne|equ|neu", Code::kEqual, read_comparison},
    {"setp", "f*|bf*", Code::kOther, read_other},
    {"setp", "", Code::kLess, read_comparison},
    {"*", kNotPlain, Code::kOther, read_other},
    {"cvt", "", Code::kConvert, read_unary},
    {"add", "", Code::kAdd, read_binary},
    {"sub", "", Code::kSubtract, read_binary},
    {"mul|mad", "", Code::kMultiply, read_product},
    {"div", "", Code::kDivide, read_binary},
    {"rem", "", Code::kRemainder, read_binary},
    {"shl", "", Code::kShiftLeft, read_binary},
    {"shr", "", Code::kShiftRight, read_binary},
    {"and", "", Code::kAnd, read_binary},
    {"or", "", Code::kOr, read_binary},
    {"xor", "", Code::kXor, read_binary},
    {"not", "", Code::kNot, read_unary},
    {"bfe", "u32|u64", Code::kAnd, read_bit_field},
    {"*", "", Code::kOther, read_other},
};

int bits_in(std::string_view type) {
  if (type == "pred") return 1;
  const auto bytes = static_cast<int>(size_of_type(type));
  return bytes == 0 ? 32 : std::min(bytes, 16) * 8;
}

Space space_in(const Instruction& in) {
  if (in.has("const|param*|nc")) return Space::kConstant;
  if (in.has("local")) return Space::kLocal;
  if (in.has("shared*")) return Space::kShared;
  return in.has("global") ? Space::kGlobal : Space::kGeneric;
}

InstructionReader::Form form_of(std::string_view opcode) {
  const Instruction in = Instruction::parse({.opcode = opcode});
  const Row& row = *std::ranges::find_if(kRows, [&](const Row& candidate) {
    return one_of(in.name(), candidate.names) &&
           (candidate.modifiers.empty() || in.has(candidate.modifiers));
  });
  const int bits = bits_in(in.type());
  const bool is_float = in.has("f*|bf*");
  const std::string_view comparison = in.find("eq|ne|equ|neu|lt|le|gt|ge|lo|ls|hi|hs");
  return {.op = {.code = row.code == Code::kEqual && is_float ? Code::kFloatEqual : row.code,
                 .bits = static_cast<std::uint8_t>(bits),
                 .is_signed = in.type().starts_with('s'),
                 .space = space_in(in),
                 .ordered = in.has("volatile|relaxed|acquire|release|mmio|cv|cg|wt"),
                 .opcode = opcode},
          .read = row.read,
          .comparison =
              opcode.substr(std::min(opcode.find(comparison, 4), opcode.size()), comparison.size()),
          .result_bits = in.has("wide")       ? std::min(2 * bits, 64)
                         : in.types().empty() ? bits
                                              : bits_in(in.types().front())};
}

}  // namespace

std::vector<std::string_view> pieces_of(std::string_view list) {
  std::vector<std::string_view> pieces;
  pieces.reserve(4);
  Scanner scanner(list);
  int depth = 0;
  bool starts = true;
  for (std::string_view token; !(token = scanner.next()).empty();) {
    depth += (token[0] == '{' || token[0] == '[' || token[0] == '(');
    depth -= (token[0] == '}' || token[0] == ']' || token[0] == ')');
    if (token[0] == ',' && depth == 0) {
      starts = true;
    } else if (std::exchange(starts, false)) {
      pieces.push_back(token);
    } else {
      pieces.back() = {pieces.back().begin(), token.end()};
    }
  }
  return pieces;
}

void InstructionReader::read(const Statement& statement, Builder& out) {
  auto found = forms_.find(statement.opcode);
  if (found == forms_.end())
    found = forms_.emplace(statement.opcode, form_of(statement.opcode)).first;
  found->second.read({found->second, pieces_of(statement.operands), out});
}

}  // namespace gpushim::ptx::divergence
