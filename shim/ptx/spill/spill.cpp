#include "ptx/spill/spill.hpp"

#include <algorithm>
#include <map>

#include "ptx/lower/registers.hpp"
#include "ptx/parts.hpp"
#include "ptx/spill/accesses.hpp"
#include "ptx/spill/layout.hpp"
#include "ptx/spill/slab.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx {
namespace {

constexpr std::uint64_t kLeastArrayAlignment = 32;

// What a name stands for in the copy.
struct Meaning {
  enum class Kind { kItself, kShared, kBorrowedGlobal, kBorrowedConstant };
  Kind kind = Kind::kItself;
  std::uint64_t offset = 0;  // in the array of shared memory, or in the table
};

// What the functions of one copy have in common.
struct SpillScope {
  SharedLayout layout;
  BlockMemory memory;
  bool has_generic_addresses = false;  // of shared memory
  std::unordered_map<std::string_view, Meaning> names;
  std::vector<BorrowedConstant> constants;
  SpillFacts facts;
};

class SpilledFunction {
 public:
  SpilledFunction(SpillScope& scope, const Symbol& symbol)
      : scope_(scope), is_kernel_(symbol.kind == Symbol::Kind::kKernel) {
    for (const Parameter& parameter : symbol.parameters) hide(parameter.name, {});
  }

  Result<std::string, Refusal> rewrite(const Item& item) {
    declare_register_parameters(item.head);
    const std::string_view inside = item.body.substr(item.body.find('{') + 1);
    std::string out;
    const char* copied = inside.data();
    Scanner scanner(inside);
    for (Statement statement;
         (statement = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
      const Replacement replacement = replace(statement);
      if (!replacement) return replacement.error();
      if (!*replacement) continue;
      out.append(copied, statement.text.begin()) += **replacement;
      copied = statement.text.end();
    }
    out.append(copied, inside.begin() + inside.rfind('}'));
    const BlockMemory& memory = scope_.memory;
    return fmt::format("{{\n{}{}{}{}}}", is_kernel_ ? memory.take_slab() : "",
                       uses_slab_ ? memory.find_slab() : "", out,
                       is_kernel_ ? memory.leave_slab({}) : "");
  }

 private:
  // Holds nothing for a statement that stays.
  using Replacement = Result<std::optional<std::string>, Refusal>;
  static Replacement stays() { return std::optional<std::string>(); }
  static Replacement becomes(std::string text) { return std::optional(std::move(text)); }

  void declare_register_parameters(std::string_view head) {
    Scanner scanner(head);
    for (std::string_view token; !(token = scanner.peek()).empty();) {
      if (token == ".reg" || token.starts_with(".reg.")) {
        registers_.declare(scanner);
      } else if (scanner.next(); !is_kernel_ && is_identifier(token)) {
        hide(token, {});
      }
    }
  }

  void hide(std::string_view name, Meaning meaning) {
    own_names_[name].push_back(meaning);
    scopes_.back().push_back(name);
  }

  Meaning meaning_of(std::string_view name) const {
    if (registers_.type_of(name).bits != 0) return {};
    if (const auto own = own_names_.find(name); own != own_names_.end() && !own->second.empty())
      return own->second.back();
    const auto found = scope_.names.find(name);
    return found != scope_.names.end() ? found->second : Meaning();
  }

  Replacement replace(const Statement& statement) {
    if (statement.kind == Statement::Kind::kInstruction) return replace_instruction(statement);
    if (statement.kind == Statement::Kind::kDirective) return replace_declaration(statement);
    if (statement.kind == Statement::Kind::kOpen) {
      registers_.open_scope();
      scopes_.emplace_back();
    } else if (statement.kind == Statement::Kind::kClose && scopes_.size() > 1) {
      registers_.close_scope();
      for (const std::string_view name : scopes_.back()) own_names_[name].pop_back();
      scopes_.pop_back();
    }
    return stays();
  }

  Replacement replace_declaration(const Statement& statement) {
    if (statement.is(".reg")) {
      Scanner declaration(statement.text);
      registers_.declare(declaration);
      return stays();
    }
    bool is_shared = false;
    for (const DeclaredVariable& variable : variables_in(statement.text)) {
      if (variable.qualifiers.space == "global" && !names_literal(variable.name) &&
          !variable.name.starts_with("__gpushim_"))
        return Refusal{".global", "a copy of the kernel cannot reach a function's own variable"};
      is_shared = variable.qualifiers.space == "shared";
      hide(variable.name, is_shared ? Meaning{Meaning::Kind::kShared,
                                              scope_.layout.offsets.at(variable.name.data())}
                                    : Meaning());
    }
    return is_shared ? becomes("") : stays();
  }

  // The instructions that put the value of `name` in a register, or nothing if it may stay.
  std::string load_name(std::string_view name, const std::string& into, int bits) {
    if (name == "%dynamic_smem_size") {
      scope_.facts.reads_dynamic_bytes = true;
      return fmt::format("ld.const.u{} {}, {};\n", bits, into,
                         table_entry(offsetof(SpillTable, dynamic_bytes)));
    }
    const Meaning meaning = meaning_of(name);
    if (meaning.kind == Meaning::Kind::kShared) {
      return fmt::format("mov.u{0} {1}, {2};\nadd.u{0} {1}, {1}, {3};\n", bits, into, kSpillArray,
                         meaning.offset);
    }
    if (meaning.kind == Meaning::Kind::kBorrowedGlobal)
      return fmt::format("ld.const.u{} {}, {};\n", bits, into, table_entry(meaning.offset));
    if (meaning.kind == Meaning::Kind::kBorrowedConstant)
      return fmt::format("mov.u{} {}, {};\n", bits, into, name);
    return {};
  }

  // Puts registers in place of the names whose meaning has changed, and returns what sets them.
  Result<std::string, Refusal> take_out_names(Instruction& in) {
    std::string before;
    for (std::string& operand : in.operands) {
      const bool is_address = operand.starts_with('[');
      const int bits = !is_address && size_of_type(in.type()) <= 4 ? 32 : 64;
      std::string changed;
      Scanner scanner(operand);
      for (std::string_view token; !(token = scanner.next()).empty();) {
        if (one_of(token, "%total_smem_size|%aggr_smem_size|%reserved_smem_offset*"))
          return Refusal{std::string(token), "it would tell of the real shared memory"};
        const std::string into = fmt::format("%gpushim_name{}_{}", before.size(), bits);
        const std::string load = is_identifier(token) ? load_name(token, into, bits) : "";
        changed += load.empty() ? std::string(token) : into;
        if (load.empty()) continue;
        if (scanner.peek() == "[") return Refusal{in.opcode, "it indexes an array by its name"};
        before += fmt::format(".reg .b{} {};\n{}", bits, into, load);
        if (is_address) name_space(in, meaning_of(token));
      }
      operand = changed;
    }
    return before;
  }

  // A generic access that names its variable gets that variable's space.
  static void name_space(Instruction& in, Meaning meaning) {
    if (in.has("shared*|const|global") || meaning.kind == Meaning::Kind::kBorrowedGlobal) return;
    const std::string_view space = meaning.kind == Meaning::Kind::kShared ? "shared" : "const";
    in.opcode = in.with(in.type(), fmt::format("{}.{}", space, in.type())).opcode;
  }

  std::optional<SpilledAccess> access_of(const Instruction& in, const std::string& guard) const {
    const auto is_address = [](const std::string& operand) { return operand.starts_with('['); };
    const std::size_t slot =
        in.name() == "cvta" ? 1
                            : std::ranges::find_if(in.operands, is_address) - in.operands.begin();
    if (slot >= in.operands.size()) return std::nullopt;
    std::string_view address = in.operands[slot];
    if (address.starts_with('[')) address = address.substr(1, address.size() - 2);
    const std::string_view base = Scanner(address).next();
    const int bits = !base.starts_with("%gpushim_name") ? registers_.type_of(base).bits
                     : base.ends_with("64")             ? 64
                                                        : 32;
    return SpilledAccess{
        in, guard, slot, std::string(base), bits, std::string(address.substr(base.size()))};
  }

  Replacement redirect(const Instruction& in, const std::string& guard) {
    const std::string_view name = in.name();
    const bool is_generic = !in.has("shared*|global|const|local|param*");
    const bool is_plain = one_of(name, "ld|st|atom|red") && !in.has("bulk|async");
    const bool is_matrix = one_of(name, "ldmatrix|stmatrix") && in.has("m8n8");
    if (in.has("shared::cluster") || one_of(name, "mapa|getctarank|wgmma|tcgen05"))
      return Refusal{in.opcode, std::string(kOnlyInRealMemory)};
    const auto access = access_of(in, guard);
    if (in.has("const") && !scope_.constants.empty()) {
      if (!access || !one_of(name, "ld|cvta"))
        return Refusal{in.opcode, "a copy of the kernel has its constants in global memory"};
      return becomes(borrow_constant(*access, scope_.constants));
    }
    const bool may_be_shared = in.has("shared*") || (is_generic && scope_.has_generic_addresses);
    // A variable's name in another space's place is an address of that space.
    const bool names_other_space = access && access->base_bits == 0 && is_identifier(access->base);
    if (!may_be_shared || names_other_space || one_of(name, "cvta|isspacep|fence|prefetch*"))
      return stays();
    if (access && (is_plain || is_matrix)) {
      uses_slab_ = true;
      return becomes(is_plain ? spill_access(*access) : spill_matrix_move(*access));
    }
    const bool takes_generic_address =
        one_of(name, "st|red|ldmatrix|stmatrix|mbarrier|wmma|tensormap") && access;
    if (is_generic && !takes_generic_address) return stays();
    return Refusal{in.opcode, std::string(kOnlyInRealMemory)};
  }

  Replacement replace_instruction(const Statement& statement) {
    const std::string guard = fmt::format("{}{}", statement.negated ? "!" : "", statement.guard);
    if (statement.is("exit") || (is_kernel_ && statement.is("ret")))
      return becomes(scope_.memory.leave_slab(guard) + std::string(statement.text));
    if (statement.is_any("bra", "call")) return stays();
    Instruction in = Instruction::parse(statement);
    const auto before = take_out_names(in);
    if (!before) return before.error();
    Replacement redirected = redirect(in, guard);
    if (!redirected || before->empty()) return redirected;
    return becomes(
        fmt::format("{{\n{}{}\n}}", *before,
                    redirected->value_or((guard.empty() ? "" : '@' + guard + ' ') + in.text())));
  }

  SpillScope& scope_;
  const bool is_kernel_;
  bool uses_slab_ = false;
  Registers registers_;
  std::unordered_map<std::string_view, std::vector<Meaning>> own_names_;  // the innermost last
  std::vector<std::vector<std::string_view>> scopes_{1};
};

template <typename Test>
bool has_statement(const Module& module, std::span<const SymbolId> symbols, Test test) {
  return std::ranges::any_of(symbols, [&](SymbolId id) {
    Scanner scanner(module.symbols[id].body());
    for (Statement one; (one = next_statement(scanner)).kind != Statement::Kind::kEnd;) {
      if (test(one)) return true;
    }
    return false;
  });
}

std::optional<Refusal> obstacle_in(const Symbol& symbol) {
  if (symbol.kind == Symbol::Kind::kVariable) return std::nullopt;
  if (symbol.calls_indirectly || symbol.address_taken)
    return Refusal{"call", "a pointer to a function would lead out of a copy of the kernel"};
  if (symbol.defined || one_of(symbol.name, "vprintf|__assertfail|malloc|free"))
    return std::nullopt;
  return Refusal{"call",
                 fmt::format("{} is in another module", demangle(std::string(symbol.name)))};
}

// What stands in the copy for a declaration at module scope.
Result<std::string, Refusal> redeclare(std::string_view statement, SpillScope& scope) {
  std::string text;
  for (const DeclaredVariable& variable : variables_in(statement)) {
    const std::string_view space = variable.qualifiers.space;
    // The lifter's names start with a dollar sign, and its tables are never written.
    if (space != "shared" && (names_literal(variable.name) || variable.name.starts_with('$')))
      return std::string(statement);
    if (space == "tex" || variable.qualifiers.type.ends_with("ref"))
      return Refusal{".texref", "a copy of the kernel cannot use a texture or surface reference"};
    if (space == "shared") {
      scope.names[variable.name] = {Meaning::Kind::kShared,
                                    scope.layout.offsets.at(variable.name.data())};
      continue;
    }
    if (scope.names.contains(variable.name)) continue;
    const std::size_t entry =
        sizeof(SpillTable) + sizeof(std::uint64_t) * scope.facts.variables.size();
    scope.facts.variables.emplace_back(variable.name);
    const bool is_constant = space == "const";
    scope.names[variable.name] = {
        is_constant ? Meaning::Kind::kBorrowedConstant : Meaning::Kind::kBorrowedGlobal, entry};
    if (!is_constant) continue;
    // Only its addresses are used, since code may keep one in 32 bits. The byte after it keeps
    // a pointer to its end from being one to the next.
    scope.constants.push_back({variable.name, variable.size, table_entry(entry)});
    text += fmt::format(".const .align {} .b8 {}[{}];\n", variable.alignment(), variable.name,
                        variable.size + 1);
  }
  return text;
}

// The copy needs more registers, and must still take every block that the original does.
std::string head_for_copy(std::string_view head, std::uint64_t threads) {
  Scanner scanner(head);
  for (std::string_view token; !(token = scanner.next()).empty();) {
    if (one_of(token, ".maxntid|.reqntid|.maxnreg")) return std::string(head);
  }
  return fmt::format("{}\n.maxntid {}, 1, 1\n", head, threads);
}

}  // namespace

Result<Spilled, Refusal> spill_shared(std::string_view text, std::string_view kernel,
                                      SpillRoom room) {
  const auto module = read_module(text);
  if (!module) return Refusal{"its PTX", module.error().message};
  if (module->kernel(kernel) == nullptr) return Refusal{"its PTX", "it has no such kernel"};
  const std::vector<SymbolId> symbols = slice(*module, {{*module->id_of(kernel)}});
  const auto moves_matrix = [](const Statement& one) { return one.is_any("ldmatrix", "stmatrix"); };
  const auto makes_generic = [](const Statement& one) {
    return one.is("cvta") && one.opcode.find(".shared") != std::string_view::npos;
  };
  SpillScope scope{lay_out_shared(*module, symbols),
                   {room, has_statement(*module, symbols, moves_matrix)},
                   has_statement(*module, symbols, makes_generic)};

  // Variables go first, as a function needs to know of every constant that it may be pointed to.
  std::map<const char*, std::string> pieces;  // by their places in `text`
  for (const bool variables : {true, false}) {
    for (const SymbolId id : symbols) {
      const Symbol& symbol = module->symbols[id];
      if ((symbol.kind == Symbol::Kind::kVariable) != variables) continue;
      if (auto obstacle = obstacle_in(symbol)) return *std::move(obstacle);
      for (const Item& item : symbol.items) {
        const auto rest = variables           ? redeclare(item.head, scope)
                          : item.body.empty() ? std::string(item.head)
                                              : SpilledFunction(scope, symbol).rewrite(item);
        if (!rest) return rest.error();
        const std::string head = item.body.empty()       ? ""
                                 : symbol.name == kernel ? head_for_copy(item.head, room.threads)
                                                         : std::string(item.head);
        // Any function may test an address against a borrowed constant's.
        const bool goes_first = variables && *rest != item.head;
        pieces[goes_first ? text.data() : item.head.data()] += head + *rest + '\n';
      }
    }
  }

  Spilled spilled{std::string(text.begin(), module->symbols.front().items.front().head.begin()),
                  std::move(scope.facts)};
  spilled.text += fmt::format(
      ".extern .shared .align {} .b8 {}[];\n.visible .const .align 8 .b8 {}[{}];\n",
      std::max(scope.layout.alignment, kLeastArrayAlignment), kSpillArray, kSpillTableName,
      sizeof(SpillTable) + sizeof(std::uint64_t) * spilled.facts.variables.size());
  for (const auto& [place, piece] : pieces) spilled.text += piece;
  spilled.facts.real_bytes = scope.memory.real_bytes();
  spilled.facts.dynamic_offset = scope.layout.dynamic_offset;
  return spilled;
}

}  // namespace gpushim::ptx
