#include "interp/names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "interp/specials.hpp"

namespace simgpu::interp {
namespace {

// With the register's number, if it is one of name<N>.
std::pair<const Declaration*, unsigned> find_declaration(const Scope& scope,
                                                         std::string_view name) {
  const auto is_earlier = [&](const Declaration& declared) {
    return declared.position <= name.data();
  };
  if (const auto found = scope.names.find(name);
      found != scope.names.end() && is_earlier(found->second))
    return {&found->second, 0};
  // The prefix of a range may itself end in digits.
  for (std::size_t split = name.size() - 1; split > 0; --split) {
    const auto number = gpushim::parse_number<unsigned>(name.substr(split));
    if (!number) break;
    const auto found = scope.ranges.find(name.substr(0, split));
    if (found != scope.ranges.end() && *number < found->second.registers &&
        is_earlier(found->second))
      return {&found->second, *number};
  }
  return scope.parent ? find_declaration(*scope.parent, name) : std::pair(nullptr, 0);
}

}  // namespace

int Names::sm() const { return image_.sm(); }

const Meaning& Names::find(const Scope& scope, std::string_view name) {
  if (const auto [declaration, number] = find_declaration(scope, name); declaration) {
    const auto found = known_.find({declaration, number});
    if (found != known_.end()) return found->second;
    return known_[{declaration, number}] = declared(*declaration);
  }
  const auto& symbols = code_.function->unit->symbols;
  const auto named = symbols.find(name);
  if (named == symbols.end()) throw BadPtx{fmt::format("{} is not declared", name)};
  const Symbol& symbol = named->second;
  if (const auto found = known_.find({&symbol, 0}); found != known_.end()) return found->second;
  const Function* function = symbol.function;
  return known_[{&symbol, 0}] =
             function ? Meaning{Space::kGlobal, constant(function->address), nullptr, function}
                      : variable(*symbol.variable);
}

Meaning Names::declared(const Declaration& declaration) {
  Meaning meaning{.space = declaration.space, .declaration = &declaration};
  if (declaration.space == Space::kRegister) {
    meaning.operand.slot = code_.slots;
    code_.slots += declaration.vector * (declaration.type.width > 64 ? 2 : 1);
    return meaning;
  }
  // Two copies of one declaration are told from namesakes by where the name stands in the text.
  const auto is_this = [&](const Declaration& other) {
    return other.position == declaration.position && other.name == declaration.name;
  };
  const Function& function = *code_.function;
  for (const Variable* own : function.variables) {
    if (is_this(own->declaration)) return variable(*own);
  }
  const auto parameter = std::ranges::find_if(function.parameters, is_this);
  if (function.is_kernel && parameter != function.parameters.end()) {
    const auto number = parameter - function.parameters.begin();
    meaning.operand = constant(kParamBase + lay_out_parameters(function)[number].offset);
    return meaning;
  }
  if (declaration.elements == 0 && parameter != function.parameters.end()) {
    // An array without a size stays in the caller's frame, and the call passes its address.
    meaning.frame_offset = 0;
    meaning.operand = temporary();
    return meaning;
  }
  const u64 offset = align_up(code_.local_bytes, declaration.alignment);
  code_.local_bytes = offset + declaration.bytes();
  code_.local_alignment = std::max(code_.local_alignment, declaration.alignment);
  meaning.frame_offset = offset;
  meaning.operand = preset([offset](const Warp& warp, unsigned) {
    return kLocalBase + warp.frame().local_offset + offset;
  });
  return meaning;
}

Meaning Names::variable(const Variable& variable) {
  const Declaration& declaration = variable.declaration;
  Meaning meaning{.space = declaration.space, .declaration = &declaration};
  if (declaration.space != Space::kShared) {
    if (variable.address == 0) throw BadPtx{fmt::format("{} is not defined", declaration.name)};
    meaning.operand = constant(variable.address);
    return meaning;
  }
  // Each kernel that reaches this function has its own layout.
  meaning.operand = preset([&variable](const Warp& warp, unsigned) {
    const Layout& layout = warp.grid.layout;
    if (variable.declaration.elements == 0) return kSharedBase + layout.dynamic_shared_offset;
    const auto found = layout.shared_offsets.find(&variable);
    return found == layout.shared_offsets.end() ? kPoison : kSharedBase + found->second;
  });
  return meaning;
}

Operand Names::constant(u64 value) { return {.constant = &image_.constant(value)}; }

Operand Names::preset(std::function<u64(const Warp&, unsigned)> value, bool by_lane) {
  code_.presets.push_back({code_.slots, std::move(value), by_lane});
  return {.slot = code_.slots++};
}

Operand Names::special(const Term& term) {
  const Special& special = *find_special(term.name);
  const std::size_t element = std::string_view("xyzwrgba").find(term.selector);
  if (special.changes || term.selector.size() != (special.has_axes ? 1 : 0) || element > 7) {
    throw BadPtx{fmt::format("{} cannot be read in this way", term.name)};
  }
  const unsigned axis = element % 4;
  if (axis == 3) return constant(0);
  const auto [entry, is_new] = specials_.try_emplace({term.name, term.selector});
  if (is_new) {
    entry->second =
        preset([&special, axis](const Warp& warp,
                                unsigned lane) { return special.read(warp, lane, axis); },
               special.by_lane);
  }
  return entry->second;
}

}  // namespace simgpu::interp
