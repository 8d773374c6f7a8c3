#include "interp/names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "interp/grid.hpp"
#include "interp/specials.hpp"

namespace simgpu::interp {
namespace {

using gpushim::cat;

const Declaration* find_declaration(const Scope& scope, std::string_view name) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return &found->second;
  // The prefix of a range may itself end in digits.
  for (std::size_t split = name.size() - 1; split > 0; --split) {
    const auto number = gpushim::parse_number<unsigned>(name.substr(split));
    if (!number) break;
    const auto found = scope.ranges.find(name.substr(0, split));
    if (found != scope.ranges.end() && *number < found->second.registers) return &found->second;
  }
  return nullptr;
}

}  // namespace

int Names::sm() const { return image_.sm(); }

const Meaning& Names::find(const Scope& scope, std::string_view name) {
  if (const auto found = known_.find({&scope, name}); found != known_.end()) return found->second;
  Meaning meaning;
  if (const Declaration* declaration = find_declaration(scope, name)) {
    meaning = declared(*declaration);
  } else if (scope.parent) {
    return find(*scope.parent, name);
  } else {
    const auto& symbols = code_.function->unit->symbols;
    const auto symbol = symbols.find(name);
    if (symbol == symbols.end()) throw BadPtx{cat(name, " is not declared")};
    const Function* function = symbol->second.function;
    meaning = function ? Meaning{Space::kGlobal, constant(function->address), nullptr, function}
                       : variable(*symbol->second.variable);
  }
  return known_[{&scope, name}] = meaning;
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
    return other.name.data() == declaration.name.data();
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
    if (variable.address == 0) throw BadPtx{cat(declaration.name, " is not defined")};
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
  const std::size_t axis = std::string_view("xyz").find(term.selector);
  if (special.changes || term.selector.size() != (special.has_axes ? 1 : 0) || axis > 2) {
    throw BadPtx{cat(term.name, " cannot be read in this way")};
  }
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
