#include "interp/decoder.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "interp/image.hpp"
#include "interp/specials.hpp"

namespace simgpu::interp {
namespace {

std::optional<unsigned> position_in(std::string_view choices, std::string_view word) {
  for (unsigned position = 0;; ++position) {
    const std::size_t end = choices.find(' ');
    if (choices.substr(0, end) == word) return position;
    if (end == std::string_view::npos) return std::nullopt;
    choices.remove_prefix(end + 1);
  }
}

}  // namespace

Decoder::Decoder(Names& names, const Statement& statement, Instruction& instruction)
    : names_(names),
      statement_(statement),
      instruction_(instruction),
      modifiers_(statement.modifiers) {}

std::string Decoder::form() const {
  std::string result(opcode());
  for (const std::string_view modifier : statement_.modifiers)
    result += fmt::format(".{}", modifier);
  return result;
}

bool Decoder::has(std::string_view choices) const {
  return std::ranges::any_of(modifiers_, [&](std::string_view modifier) {
    return position_in(choices, modifier).has_value();
  });
}

std::optional<unsigned> Decoder::choose(std::string_view choices) {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const auto position = position_in(choices, *modifier)) {
      modifiers_.erase(modifier);
      return position;
    }
  }
  return std::nullopt;
}

unsigned Decoder::require(std::string_view choices) {
  if (const auto position = choose(choices)) return *position;
  throw BadPtx{fmt::format("it needs one of these modifiers: {}", choices)};
}

Type Decoder::type(std::string_view choices) {
  const unsigned position = require(choices);
  return *find_type(gpushim::split(choices, ' ')[position]);
}

Space Decoder::space(std::string_view choices) {
  const auto position = choose(choices);
  return position ? *find_space(gpushim::split(choices, ' ')[*position]) : Space::kGeneric;
}

unsigned Decoder::vector_size() {
  const auto position = choose("v2 v4 v8");
  return position ? 2U << *position : 1;
}

std::optional<Rounding> Decoder::rounding(std::string_view choices) {
  const auto position = choose(choices);
  return position ? std::optional(static_cast<Rounding>(*position)) : std::nullopt;
}

void Decoder::check(bool condition, std::string_view otherwise) const {
  if (!condition) throw BadPtx{std::string(otherwise)};
}

const Term& Decoder::peek(std::size_t ahead) const {
  check(ahead < operands_left(), "an operand is missing");
  return statement_.operands[next_operand_ + ahead];
}

const Term& Decoder::next() {
  const Term& term = peek();
  ++next_operand_;
  return term;
}

Operand Decoder::source(const Term& term, const Type& type) {
  if (term.kind == Term::Kind::kLiteral) return constant(term.literal.as(type));
  check(term.kind == Term::Kind::kName, "an operand should be a register or a number");
  check(!term.negated || type == kPred, "an operand cannot be negated here");
  return term.indexed || term.literal.bits != 0 ? displaced(term) : named(term);
}

Operand Decoder::displaced(const Term& term) {
  const Operand base = named(term);
  const Declaration* array = term.indexed ? meaning(term).declaration : nullptr;
  check(term.literal.is_integer() && !term.negated, "an operand cannot have this offset");
  const u64 stride = array ? array->type.bytes() : 1;
  Operand index = constant(0);
  u64 mask = ~u64{0};
  if (!term.index.empty()) {
    const Meaning& found = meaning({.name = term.index});
    check(found.space == Space::kRegister, "an index should be a register or a number");
    index = found.operand;
    mask = ones(found.declaration->type.width);
  }
  const Operand sum = names_.temporary();
  preludes_.emplace_back([=, offset = term.literal.bits](Warp& warp) {
    for (const unsigned lane : warp.lanes())
      warp.out(sum)[lane] = warp.in(base)[lane] + ((warp.in(index)[lane] + offset) & mask) * stride;
  });
  return sum;
}

Operand Decoder::named(const Term& term) {
  Operand operand;
  if (find_special(term.name)) {
    operand = names_.special(term);
  } else {
    const Meaning& found = meaning(term);
    operand = found.operand;
    if (!term.selector.empty()) {
      const std::size_t element = std::string_view("xyzwrgba").find(term.selector);
      check(found.space == Space::kRegister &&
                found.declaration->vector > std::max<u64>(element % 4, 1) && element < 8 &&
                term.selector.size() == 1,
            "a register has no such element");
      operand.slot += element % 4;
    }
  }
  operand.negated = term.negated;
  return operand;
}

Operand Decoder::destination(const Term& term) {
  if (term.name == "_") return {};
  check(term.kind == Term::Kind::kName && meaning(term).space == Space::kRegister &&
            term.literal.bits == 0 && !term.indexed,
        "the destination should be a register");
  destinations_.push_back(term.name.data());
  return source(term, kB32);
}

std::pair<Operand, Operand> Decoder::destination_pair() {
  const Term& term = next();
  if (term.kind != Term::Kind::kPair) return {destination(term), {}};
  return {destination(term.parts[0]), destination(term.parts[1])};
}

std::vector<Operand> Decoder::operand_list(const Type& type, unsigned count, bool written) {
  const Term& term = next();
  const unsigned slots = type.width > 64 ? 2 : 1;
  std::vector<Operand> result;
  const auto add = [&](const Term& part, unsigned wanted) {
    Operand operand = written ? destination(part) : source(part, type);
    if (part.kind == Term::Kind::kLiteral && wanted == 2 && slots == 2) {
      result.insert(result.end(), {operand, constant(0)});
      return;
    }
    const bool sink = part.name == "_";
    if (wanted > 1 && !sink) {
      const Meaning& found = meaning(part);
      check(found.space == Space::kRegister && part.selector.empty() &&
                found.declaration->vector * (found.declaration->type.width > 64 ? 2 : 1) == wanted,
            "a register has the wrong size");
    }
    for (unsigned i = 0; i < wanted; ++i, operand.slot += !sink) result.push_back(operand);
  };
  if (term.kind == Term::Kind::kVector) {
    check(term.parts.size() == count, fmt::format("a vector should have {} elements", count));
    for (const Term& part : term.parts) add(part, slots);
  } else if (count == 4 && term.selector.empty() && find_special(term.name)) {
    for (const std::string_view axis : {"x", "y", "z", "w"})
      add({.kind = term.kind, .name = term.name, .selector = axis}, 1);
  } else {
    add(term, count * slots);
  }
  return result;
}

std::vector<Operand> Decoder::sources(const Type& type, unsigned count) {
  return operand_list(type, count, false);
}

std::vector<Operand> Decoder::destinations(const Type& type, unsigned count) {
  return operand_list(type, count, true);
}

Address Decoder::address(Space space) {
  const Term& term = next();
  Address result{.space = space, .offset = term.indexed ? 0 : term.literal.bits};
  if (term.kind == Term::Kind::kAddress && term.name.empty()) {
    result.base = constant(0);
    return result;
  }
  check(term.kind == Term::Kind::kAddress || term.indexed, "an operand should be an address");
  const Meaning& base = meaning(term);
  check(base.declaration && !term.negated && term.selector.empty(), "an address has a bad base");
  result.base = term.indexed ? displaced(term) : base.operand;
  if (base.space == Space::kRegister) {
    result.mask = ones(base.declaration->type.width);
    return result;
  }
  check(space == Space::kGeneric || space == base.space ||
            (space == Space::kLocal && base.frame_offset),
        fmt::format("{} is in another state space", term.name));
  result.space = base.space;
  return result;
}

u64 Decoder::immediate() {
  check(peek().kind == Term::Kind::kLiteral, "an operand should be a number");
  return next().literal.bits;
}

const Meaning& Decoder::meaning(const Term& term) {
  const Meaning& found = names_.find(*statement_.scope, term.name);
  if (found.space == Space::kRegister) registers_[term.name.data()] = &found;
  return found;
}

void Decoder::add_uses(u32 index, std::vector<Use>& uses) const {
  for (const auto& [name, found] : registers_) {
    // A register of several slots may be written in part, so it keeps its rows.
    if (found->declaration->vector > 1 || found->declaration->type.width > 64) continue;
    uses.push_back({found->operand.slot, index, std::ranges::count(destinations_, name) != 0});
  }
}

u32 Decoder::label(std::string_view name) const {
  for (const Scope* scope = statement_.scope; scope; scope = scope->parent) {
    if (const auto found = scope->labels.find(name); found != scope->labels.end())
      return found->second;
  }
  throw BadPtx{fmt::format("there is no label {}", name)};
}

std::vector<u32> Decoder::branch_targets(std::string_view name) const {
  for (const Scope* scope = statement_.scope; scope; scope = scope->parent) {
    const auto found = scope->branch_targets.find(name);
    if (found == scope->branch_targets.end()) continue;
    std::vector<u32> targets;
    for (const std::string& target : found->second) targets.push_back(label(target));
    return targets;
  }
  throw BadPtx{fmt::format("there is no list of targets {}", name)};
}

void Decoder::emit(std::function<void(Warp&)> run) { instruction_.run = std::move(run); }

void Decoder::emit(Collective collective) {
  if (collective.form.empty()) collective.form = form();
  if (collective.whole_warp) collective.members = constant(kAllLanes);
  emit([site = std::move(collective)](Warp& warp) { warp.meet(site); });
}

void Decoder::emit_nothing() {
  emit([](Warp&) {});
}

void Decoder::use_host_rounding(Rounding rounding) {
  if (rounding == Rounding::kNearestEven) return;
  emit([rounding, run = std::move(instruction_.run)](Warp& warp) {
    const HostRounding mode(rounding);
    run(warp);
  });
}

void Decoder::extend_destinations(const Type& type) {
  for (const char* name : destinations_) {
    const Meaning& found = *registers_.at(name);
    if (found.declaration->type.width <= 64 || type.width > 64) continue;
    emit([low = found.operand, fill = -u64{type.is_signed()},
          run = std::move(instruction_.run)](Warp& warp) {
      run(warp);
      for (const unsigned lane : warp.lanes())
        warp.out({.slot = low.slot + 1})[lane] = warp.in(low)[lane] >> 63 != 0 ? fill : 0;
    });
  }
}

void Decoder::finish() {
  if (!modifiers_.empty())
    throw BadPtx{fmt::format("the modifier .{} is not known here", modifiers_.front())};
  check(operands_left() == 0, "it has too many operands");
  if (preludes_.empty()) return;
  preludes_.push_back(std::move(instruction_.run));
  emit([steps = std::move(preludes_)](Warp& warp) {
    for (const auto& step : steps) step(warp);
  });
}

Place place_of(const Meaning& meaning) {
  if (!meaning.frame_offset && meaning.space != Space::kRegister)
    throw BadPtx{"a call passes only .param variables and registers"};
  const Declaration& declared = *meaning.declaration;
  if (declared.elements == 0) return {.in_register = meaning.operand, .bytes = 8, .unsized = true};
  if (meaning.frame_offset) return {{}, *meaning.frame_offset, declared.bytes(), declared.type};
  return {meaning.operand, 0, declared.bytes(), declared.type};
}

}  // namespace simgpu::interp
