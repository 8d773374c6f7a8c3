#include "ptx/divergence/reader.hpp"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "base/text.hpp"
#include "ptx/declaration.hpp"
#include "ptx/divergence/instructions.hpp"
#include "ptx/flow.hpp"
#include "ptx/instruction.hpp"
#include "ptx/limits.hpp"
#include "ptx/words.hpp"

namespace gpushim::ptx::divergence {
namespace {

// Inline assembly declares a few registers at a time. Longer runs are a compiler's, for a whole
// function, and their names are taken as they come.
constexpr std::uint64_t kLongestInnerRun = 256;

struct Formal {
  std::string_view name;
  bool in_register = false;
  std::uint8_t bits = 0;
};

struct Signature {
  std::vector<Formal> results;
  std::vector<Formal> parameters;
};

Signature signature_of(const Symbol& function) {
  const auto item = std::ranges::find_if(function.items, [](auto& i) { return !i.body.empty(); });
  Scanner scanner(item == function.items.end() ? "" : item->head);
  const auto formals = [&] {
    std::vector<Formal> found;
    if (!scanner.take("(")) return found;
    do {
      const auto qualifiers = read_qualifiers(scanner);
      if (!qualifiers || scanner.peek() == ")") break;
      const auto declarator = read_declarator(scanner);
      if (!declarator) break;
      const auto bytes = std::clamp<std::uint64_t>(size_of_type(qualifiers->type), 4, 8);
      found.push_back({declarator->name, qualifiers->space == "reg", std::uint8_t(bytes * 8)});
    } while (scanner.take(","));
    scanner.take(")");
    return found;
  };
  Signature signature;
  if (!read_qualifiers(scanner)) return signature;
  signature.results = formals();
  scanner.next();
  signature.parameters = formals();
  return signature;
}

// One inlined copy of a function.
struct Instance {
  SymbolId function;
  Id entry;
  Id exit;  // where it returns to
  std::size_t caller = 0;
  std::vector<std::pair<std::string_view, Id>> names;
};

class ProgramReader {
 public:
  ProgramReader(const Module& module, const SymbolsLeadingTo& meeting,
                const std::vector<SymbolId>& pointed, Budget& budget)
      : module_(module), meeting_(meeting), pointed_(pointed), budget_(budget), out_(module) {}

  Program read(SymbolId root) && {
    const Symbol& symbol = module_.symbols[root];
    Instance first{root, out_.new_block(), end_};
    out_.jump(first.entry);
    out_.program.is_unoptimised = module_.is_debug;
    const Code given = symbol.kind == Symbol::Kind::kKernel ? Code::kVariable : Code::kVarying;
    for (const Formal& formal : signature_of(symbol).parameters)
      first.names.emplace_back(formal.name, out_.emit_at_start(given));
    instances_.push_back(std::move(first));
    for (; current_ < instances_.size() && !budget_.is_spent(); ++current_) read_instance();
    return std::move(out_.program);
  }

 private:
  void read_instance() {
    const Instance& instance = instances_[current_];
    const std::string_view body = module_.symbols[instance.function].body();
    if (!budget_.spend(body.size())) return;
    out_.enter_function();
    for (const auto& [name, reg] : instance.names) out_.bind(name, reg);
    steps_ = control_flow(body);
    find_blocks(instance);
    out_.block = instance.entry;
    out_.jump(blocks_[0]);

    Scanner scanner(body);
    std::size_t step = 0;
    int depth = 0;
    using Kind = Statement::Kind;
    for (Statement s; (s = next_statement(scanner)).kind != Kind::kEnd;) {
      if (s.kind == Kind::kOpen && ++depth > 0) out_.open_scope();
      if (s.kind == Kind::kClose && depth-- > 0) out_.close_scope();
      if (s.kind == Kind::kDirective) declare(s, depth > 1);
      if (s.kind != Kind::kInstruction) continue;
      while (steps_[step].text.empty()) ++step;
      if (out_.program.ops.size() > kMostInlinedOps) budget_.give_up();
      if (budget_.is_spent()) return;
      read_step(s, step++);
    }
  }

  // A block starts wherever something jumps to, and after whatever jumps.
  void find_blocks(const Instance& instance) {
    blocks_.assign(steps_.size() + 1, kNone);
    blocks_.back() = instance.exit;
    const auto start = [&](std::size_t step) {
      if (blocks_[step] == kNone) blocks_[step] = out_.new_block();
    };
    start(0);
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      const auto next = steps_[step].next();
      if (next.size() == 1 && next[0] == step + 1 && !steps_[step].text.empty()) continue;
      start(step + 1);
      for (const std::size_t target : next) start(target);
    }
    // Code that comes to a branch table goes on after it.
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      if (!steps_[step].text.empty()) continue;
      start(step);
      out_.program.blocks[blocks_[step]].next = {blocks_[step + 1]};
    }
  }

  void declare(const Statement& directive, bool inner) {
    if (!directive.is_any(".reg", ".local", ".param", ".shared", ".global", ".const")) return;
    Scanner scanner(directive.text);
    const auto qualifiers = read_qualifiers(scanner);
    if (!qualifiers) return;
    do {
      const auto declarator = read_declarator(scanner);
      if (!declarator) return;
      if (qualifiers->space != "reg") {
        const bool is_own = one_of(qualifiers->space, "local|param");
        out_.bind(declarator->name, is_own ? out_.emit_at_start(Code::kFrame)
                                           : variable_declared_at(declarator->name.begin()));
      } else if (!declarator->numbered) {
        out_.bind(declarator->name, out_.new_register());
      } else if (inner) {
        Scanner count({declarator->name.end(), directive.text.end()});
        count.next();
        const std::uint64_t run = parse_literal(count.next()).value_or(0);
        for (std::uint64_t i = 0; i < std::min(run, kLongestInnerRun) && budget_.spend(256); ++i)
          out_.bind(numbered_.emplace_back(fmt::format("{}{}", declarator->name, i)),
                    out_.new_register());
      }
    } while (scanner.take(","));
  }

  // All copies of a function share its variables.
  Id variable_declared_at(const char* place) {
    const auto [entry, is_new] = variables_.try_emplace(place);
    if (is_new) entry->second = out_.emit_at_start(Code::kVariable);
    return entry->second;
  }

  void read_step(const Statement& s, std::size_t step) {
    if (blocks_[step] != kNone) out_.block = blocks_[step];
    const auto next = steps_[step].next();
    const bool leaves = s.is_any("bra", "brx", "ret", "exit", "trap");
    Id after = next.empty() ? kNone : blocks_[next[0]];
    if (!s.guard.empty()) {
      if (after == kNone) after = out_.new_block();
      const Id taken = s.is_any("bra", "ret") ? blocks_[next.back()] : out_.new_block();
      out_.branch(out_.source(s.guard), s.negated ? after : taken, s.negated ? taken : after);
      if (s.is_any("bra", "ret")) {
        out_.block = after;
        return;
      }
      out_.block = taken;
    }
    if (s.is("brx")) {
      branch_by_index(s, next.back());
    } else if (s.is("trap")) {
      out_.program.blocks[out_.block].traps = true;
    } else if (s.is("exit")) {
      out_.program.exits_in_callee |= current_ > 0;
      out_.jump(end_);
    } else if (s.is("call")) {
      call(s);
    } else if (!leaves) {
      instructions_.read(s, out_);
    }
    if (after != kNone && !s.is_any("brx", "trap", "exit")) out_.jump(after);
    if (after != kNone) out_.block = after;
  }

  // Ends the block with a choice, by `index`, of `target` or a new block, which it goes on in.
  void may_jump(Id index, Id target) {
    const Id rest = out_.new_block();
    out_.branch(out_.emit(Code::kOther, {index}), target, rest);
    out_.block = rest;
  }

  void branch_by_index(const Statement& s, std::size_t entry) {
    const auto operands = pieces_of(s.operands);
    const Id index = out_.source(operands.empty() ? "" : operands[0]);
    const auto in_table = [&] { return entry < steps_.size() && steps_[entry].text.empty(); };
    for (; in_table() && steps_[entry].count == 2 && budget_.spend(256); ++entry)
      may_jump(index, blocks_[steps_[entry].next().back()]);
    out_.jump(blocks_[in_table() ? steps_[entry].next().back() : entry]);
  }

  struct Call {
    std::string_view opcode;
    std::vector<Id> results;
    std::vector<Id> arguments;
  };

  void call(const Statement& s) {
    Call site{s.opcode};
    std::string_view callee;
    for (const std::string_view operand : pieces_of(s.operands)) {
      if (operand.starts_with('(')) {
        for (const std::string_view one : pieces_of(operand.substr(1, operand.size() - 2)))
          (callee.empty() ? site.results : site.arguments).push_back(out_.source(one));
      } else if (callee.empty()) {
        callee = operand;
      }
    }
    const auto id = module_.id_of(callee);
    if (id && module_.symbols[*id].kind == Symbol::Kind::kFunction) return call(site, *id);
    const Id pointer = out_.source(callee);
    const Id after = out_.new_block();
    std::vector<SymbolId> fitting;
    std::ranges::copy_if(pointed_, std::back_inserter(fitting), [&](SymbolId function) {
      const Symbol& symbol = module_.symbols[function];
      return budget_.spend(256) &&
             (symbol.body().empty() ||
              signature_of(symbol).parameters.size() == site.arguments.size());
    });
    if (fitting.empty()) call_unseen(site, true);
    for (std::size_t i = 0; i < fitting.size(); ++i) {
      const Id target = out_.new_block();
      if (i + 1 < fitting.size()) {
        may_jump(pointer, target);
      } else {
        out_.jump(target);
      }
      const Id rest = std::exchange(out_.block, target);
      call(site, fitting[i]);
      out_.jump(after);
      out_.block = rest;
    }
    if (fitting.empty()) out_.jump(after);
    out_.block = after;
  }

  void call(const Call& site, SymbolId id) {
    const Symbol* callee = &module_.symbols[id];
    if (callee->defined && callee->body().empty() && !callee->references.empty()) {  // an alias
      id = callee->references.front();
      callee = &module_.symbols[id];
    }
    if (callee->name == "__assertfail") {
      out_.program.blocks[out_.block].traps = true;
      out_.block = out_.new_block();
    } else if (callee->body().empty()) {
      call_unseen(site, !is_system_call(callee->name));
    } else if (is_running(id)) {
      call_unseen(site, meeting_.contains(id));
    } else {
      inline_call(site, id);
    }
  }

  bool is_running(SymbolId id) {
    for (std::size_t at = current_; budget_.spend(1); at = instances_[at].caller) {
      if (instances_[at].function == id) return true;
      if (at == 0) break;
    }
    return false;
  }

  void call_unseen(const Call& site, bool may_meet) {
    std::vector<Id> inputs = site.arguments;
    inputs.insert(inputs.end(), site.results.begin(), site.results.end());
    inputs.push_back(out_.emit(Code::kVarying, {}));
    if (may_meet) {
      const Id anywhere = inputs.back();
      out_.emit({.code = Code::kUnknownCall, .inputs = {out_.constant(-1)}, .opcode = site.opcode});
      inputs.push_back(out_.emit({.code = Code::kAtomic,
                                  .ordered = true,
                                  .inputs = {anywhere, anywhere},
                                  .opcode = site.opcode}));
    }
    const Id outcome = out_.emit(Code::kCall, std::move(inputs));
    for (const Id result : site.results) {
      if (!out_.is_frame(result))
        out_.emit({.code = Code::kMove, .result = result, .inputs = {outcome}});
    }
  }

  // Each of the two is a register, or the address of a .param variable.
  void pass(Id from, Id to, std::uint8_t bits) {
    if (from == to) return;
    if (out_.is_frame(to)) {
      out_.emit({.code = Code::kStore, .bits = bits, .inputs = {to, from}});
    } else {
      const Code code = out_.is_frame(from) ? Code::kLoad : Code::kMove;
      out_.emit({.code = code, .bits = bits, .result = to, .inputs = {from}});
    }
  }

  void inline_call(const Call& site, SymbolId id) {
    Instance instance{id, out_.new_block(), out_.new_block(), current_};
    const Signature signature = signature_of(module_.symbols[id]);
    const auto bind = [&](const Formal& formal, Id actual) {
      const Id own = formal.in_register      ? out_.new_register()
                     : out_.is_frame(actual) ? actual
                                             : out_.emit_at_start(Code::kFrame);
      return instance.names.emplace_back(formal.name, own).second;
    };
    for (std::size_t i = 0; i < std::min(site.arguments.size(), signature.parameters.size()); ++i) {
      const Formal& formal = signature.parameters[i];
      pass(site.arguments[i], bind(formal, site.arguments[i]), formal.bits);
    }
    out_.jump(instance.entry);
    out_.block = instance.exit;
    for (std::size_t i = 0; i < std::min(site.results.size(), signature.results.size()); ++i) {
      const Formal& formal = signature.results[i];
      pass(bind(formal, site.results[i]), site.results[i], formal.bits);
    }
    instances_.push_back(std::move(instance));
  }

  const Module& module_;
  const SymbolsLeadingTo& meeting_;
  const std::vector<SymbolId>& pointed_;
  Budget& budget_;
  Builder out_;
  const Id end_ = out_.new_block();
  InstructionReader instructions_;
  std::deque<Instance> instances_;
  std::size_t current_ = 0;
  std::vector<Step> steps_;  // of the current instance
  std::vector<Id> blocks_;   // that start at each step
  std::deque<std::string> numbered_;
  std::unordered_map<const char*, Id> variables_;
};

}  // namespace

bool is_system_call(std::string_view name) {
  return one_of(name, "vprintf|__assertfail|malloc|free|cuda*|__cuda*|__nv_*");
}

Program read_program(const Module& module, SymbolId root, const SymbolsLeadingTo& meeting,
                     const std::vector<SymbolId>& pointed, Budget& budget) {
  return ProgramReader(module, meeting, pointed, budget).read(root);
}

}  // namespace gpushim::ptx::divergence
