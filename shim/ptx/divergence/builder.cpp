#include "ptx/divergence/builder.hpp"

#include <algorithm>
#include <utility>

#include "ptx/declaration.hpp"
#include "ptx/divergence/values.hpp"
#include "ptx/instruction.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::divergence {
namespace {

constexpr std::pair<std::string_view, Code> kSpecialRegisters[] = {
    {"%laneid", Code::kLane},
    {"%tid.x", Code::kThreadX},
    {"%tid.y|%tid.z", Code::kThreadYZ},
    {"%ntid.x", Code::kBlockWidth},
    {"%ntid.*|%ctaid.*|%nctaid.*|%warpid", Code::kGridIndex},
    {"%tid|%tid.*|%lanemask_*", Code::kVarying},
};

// The others, which are the same in every lane. Each read is a value of its own, for the clocks'
// sake.
constexpr std::string_view kUniformRegisters =
    "%clock*|%globaltimer*|%envreg*|%smid|%nsmid|%nwarpid|%gridid|%dynamic_smem_size|"
    "%total_smem_size|%current_graph_exec";

bool is_uniform_register(std::string_view name) {
  // Most names are like %r1 and %rd1, and the list would take a tenth of all the time.
  const bool is_short = name.size() < 4 || (name[3] >= '0' && name[3] <= '9');
  return is_short ? name.size() > 3 && name.starts_with("%pm") : one_of(name, kUniformRegisters);
}

}  // namespace

Id Builder::emit(Op op) {
  if (op.result == kNone) op.result = new_register();
  op.block = block;
  const Id id = program.add(std::move(op));
  program.blocks[block].ops.push_back(id);
  return program.ops[id].result;
}

Id Builder::emit_at_start(Code code, std::int64_t number) {
  const Id current = std::exchange(block, 0);
  const Id reg = emit({.code = code, .number = number});
  block = current;
  if (code == Code::kFrame) {
    frames_.resize(reg + 1);
    frames_[reg] = true;
  }
  return reg;
}

Id Builder::constant(std::int64_t number) {
  const auto [entry, is_new] = constants_.try_emplace(number);
  if (is_new) entry->second = emit_at_start(Code::kConstant, number);
  return entry->second;
}

Id Builder::new_block() {
  program.blocks.emplace_back();
  return program.blocks.size() - 1;
}

void Builder::branch(Id condition, Id if_true, Id if_false) {
  if (if_true == if_false) return jump(if_true);
  emit(Code::kBranch, {condition});
  program.blocks[block].next = {if_true, if_false};
}

void Builder::enter_function() {
  names_ = decltype(names_)();
  hidden_.clear();
  scopes_.clear();
}

void Builder::close_scope() {
  for (; hidden_.size() > scopes_.back(); hidden_.pop_back()) {
    const auto [name, reg] = hidden_.back();
    if (reg == kNone) {
      names_.erase(name);
    } else {
      names_[name] = reg;
    }
  }
  scopes_.pop_back();
}

void Builder::bind(std::string_view name, Id reg) {
  hidden_.emplace_back(name, std::exchange(names_.try_emplace(name, kNone).first->second, reg));
}

Id Builder::named(std::string_view name) {
  if (const auto found = names_.find(name); found != names_.end()) return found->second;
  if (is_uniform_register(name)) return emit(Code::kOther, {});
  const auto entry = names_.try_emplace(name).first;
  if (name == "WARP_SZ") return entry->second = constant(kWarpSize);
  const bool is_numbered = name.starts_with('%') && name.back() >= '0' && name.back() <= '9';
  if (is_numbered) return entry->second = new_register();
  const auto* special = std::ranges::find_if(
      kSpecialRegisters, [&](const auto& row) { return one_of(name, row.first); });
  const bool is_special = special != std::end(kSpecialRegisters);
  const auto symbol = module_.id_of(name);
  if (!is_special && !symbol) return entry->second = new_register();
  // All arrays of dynamic shared memory are one.
  const bool is_dynamic =
      symbol && module_.symbols[*symbol].space == "shared" && !module_.symbols[*symbol].defined;
  const auto [global, is_first] = globals_.try_emplace(is_dynamic ? "" : name);
  if (is_first) global->second = emit_at_start(is_special ? special->second : Code::kVariable);
  return entry->second = global->second;
}

Id Builder::source(std::string_view text, int bits) {
  if (text.starts_with('!')) {
    const Id predicate = source(text.substr(std::min(text.find_first_not_of("! \t"), text.size())));
    return emit({.code = Code::kNot, .bits = 1, .inputs = {predicate}});
  }
  if (is_identifier(text) && std::ranges::all_of(text, Scanner::is_word)) {
    const std::string_view vector = text.substr(0, text.find('.'));
    if (vector.size() == text.size() || one_of(vector, "%tid|%ntid|%ctaid|%nctaid"))
      return named(text);
    return emit(Code::kOther, {named(vector)});
  }
  const bool negative = text.starts_with('-');
  if (const auto number = parse_literal(text.substr(negative)))
    return constant(extend(negative ? -*number : *number, bits, true));
  std::vector<Id> parts;
  for (const std::string_view name : identifiers_in(text))
    parts.push_back(name == text ? named(name) : source(name));
  return emit(Code::kOther, std::move(parts));
}

void Builder::assign(std::string_view name, Op op) {
  const std::string_view vector = name.substr(0, name.find('.'));
  if (vector.size() < name.size()) {
    const Id element = emit(std::move(op));
    op = {.code = Code::kOther, .inputs = {named(vector), element}};
  }
  if (is_identifier(vector) && vector != "_") op.result = named(vector);
  emit(std::move(op));
}

}  // namespace gpushim::ptx::divergence
