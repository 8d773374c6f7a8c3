#include "ptx/lower.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"
#include "ptx/limits.hpp"
#include "ptx/lower/block_shape.hpp"
#include "ptx/lower/dialect.hpp"
#include "ptx/lower/lockstep.hpp"
#include "ptx/lower/matrix/survey.hpp"
#include "ptx/lower/parameter_block.hpp"
#include "ptx/lower/rewriter.hpp"
#include "ptx/spill/layout.hpp"
#include "ptx/stub.hpp"

namespace gpushim::ptx {
namespace {

// An item of the slice, and where its rewritten text lies.
struct Piece {
  SymbolId symbol;
  const Item* item;
  std::size_t start = 0;
  std::size_t size = 0;
};

class Lowering {
 public:
  Lowering(const Module& module, const Dialect& dialect, std::vector<SymbolId> roots)
      : module_(module),
        dialect_(dialect),
        rewriter_(dialect),
        roots_(std::move(roots)),
        symbols_(slice(module, roots_)),
        lowered_{.target = dialect.arch, .version = dialect.version} {}

  Result<Lowered> run() && {
    if (lowered_.target.sm < kFirstIndependentSm) plan_for_lockstep();
    check_callees_of_large_kernels();
    find_oversized_kernels();
    rewrite_pieces();
    if (rewriter_.grew_too_much()) {
      return make_error("lowering it would add more than {} MiB of PTX", kMostGrowth / kMebibyte);
    }
    refused_ = leading_to([](const Notes& notes) { return notes.refusal.has_value(); });
    std::erase_if(roots_,
                  [&](SymbolId id) { return refused_.contains(id) || withheld_.contains(id); });
    assemble(slice(module_, roots_));
    report();
    return std::move(lowered_);
  }

 private:
  template <typename Test>
  std::unordered_map<SymbolId, SymbolId> leading_to(Test test) {
    std::vector<SymbolId> starts;
    for (const SymbolId id : symbols_) {
      if (test(notes_[id])) starts.push_back(id);
    }
    return dependents(module_, symbols_, std::move(starts));
  }

  void plan_for_lockstep() {
    LockstepPlanner planner(module_, symbols_);
    for (const SymbolId id : symbols_) {
      if (module_.symbols[id].kind != Symbol::Kind::kKernel) continue;
      LockstepPlan plan = planner.plan(id);
      if (plan.has_meeting_point) notes_[id].slow.insert("divergent warp synchronisation");
      if (!plan.body.empty()) notes_[id].families |= bit_of(Family::kWarps);
      if (plan.refusal || !plan.body.empty()) plans_.emplace(id, std::move(plan));
    }
    for (const SymbolId id : roots_) {
      if (module_.symbols[id].kind != Symbol::Kind::kFunction) continue;
      if (auto refusal = planner.plan(id).refusal) withheld_.emplace(id, *std::move(refusal));
    }
  }

  // Only a kernel's own body knows where its block of parameters is.
  void check_callees_of_large_kernels() {
    const auto is_large = [&](SymbolId id) {
      return needs_parameter_block(module_.symbols[id], dialect_);
    };
    if (std::ranges::none_of(symbols_, is_large)) return;
    std::vector<SymbolId> starts;
    std::ranges::copy_if(symbols_, std::back_inserter(starts), [&](SymbolId id) {
      const Symbol& symbol = module_.symbols[id];
      return symbol.kind == Symbol::Kind::kFunction && reaches_into_parameters(symbol);
    });
    if (std::ranges::any_of(starts,
                            [&](SymbolId id) { return module_.symbols[id].address_taken; })) {
      std::ranges::copy_if(symbols_, std::back_inserter(starts),
                           [&](SymbolId id) { return module_.symbols[id].calls_indirectly; });
    }
    for (const auto& [id, callee] : dependents(module_, symbols_, std::move(starts))) {
      if (!is_large(id)) continue;
      notes_[id].refusal = too_many_parameters(
          module_.symbols[id], "a function that it calls cannot use them from memory");
    }
  }

  // An `a` target may declare more shared memory than any other, and this code has lost its `a`.
  void find_oversized_kernels() {
    if (module_.header.target.lock != Arch::Lock::kArch ||
        dialect_.arch.lock != Arch::Lock::kNone || dialect_.accesses == Accesses::kPlain)
      return;
    for (const SymbolId id : symbols_) {
      if (module_.symbols[id].kind != Symbol::Kind::kKernel) continue;
      const std::uint64_t bytes = lay_out_shared(module_, slice(module_, {{id}})).static_bytes;
      if (bytes > kMostStaticSharedBytes) oversized_.emplace(id, bytes);
    }
  }

  void rewrite_item(const Symbol& symbol, const Item& item, Notes& notes, std::string& text) {
    if (!needs_parameter_block(symbol, dialect_)) {
      rewriter_.rewrite(symbol, item, notes, text);
    } else if (const auto moved = with_parameter_block(symbol, item)) {
      rewriter_.rewrite(symbol, {moved->head, moved->body}, notes, text);
    } else {
      notes.refusal = moved.error();
    }
  }

  void rewrite_piece(const Piece& piece, std::string& text) {
    Item item = *piece.item;
    Notes& notes = notes_[piece.symbol];
    const auto plan = item.body.empty() ? plans_.end() : plans_.find(piece.symbol);
    if (plan != plans_.end() && !plan->second.body.empty()) item.body = plan->second.body;
    if (withheld_.contains(piece.symbol)) {
      Scanner head(item.head);
      if (head.take(".visible") || head.take(".weak"))
        item.head = {head.position(), item.head.end()};
    }
    rewrite_item(module_.symbols[piece.symbol], item, notes, text);
    // Its notes stand for the copy that will run in its place.
    if (oversized_.contains(piece.symbol) && !item.body.empty() && !notes.refusal) {
      text.resize(piece.start);
      Notes unused;
      rewrite_item(module_.symbols[piece.symbol], {item.head, "{ trap; }"}, unused, text);
    }
    // An instruction that the GPU lacks is the plainer reason.
    if (plan != plans_.end() && !notes.refusal) notes.refusal = plan->second.refusal;
  }

  void rewrite_pieces() {
    std::size_t bytes = 0;
    for (const SymbolId id : symbols_) {
      for (const Item& item : module_.symbols[id].items) {
        pieces_.push_back({id, &item});
        bytes += item.head.size() + item.body.size();
      }
    }
    std::ranges::sort(pieces_, {}, [](const Piece& piece) { return piece.item->head.data(); });
    std::string& text = lowered_.text;
    // Pages that stay untouched cost nothing, whereas growing copies everything.
    text.reserve(3 * bytes);
    for (Piece& piece : pieces_) {
      piece.start = text.size();
      rewrite_piece(piece, text);
      text += '\n';
      piece.size = text.size() - piece.start;
    }
  }

  std::string preamble(const std::vector<SymbolId>& kept) {
    std::string text =
        fmt::format(".version {}\n.target {}", lowered_.version.text(), lowered_.target.text());
    for (const std::string_view option : module_.target_options)
      text += fmt::format(", {}", option);
    text += '\n';
    for (const std::string_view directive : module_.directives) {
      rewriter_.rewrite_module_directive(directive, text);
    }
    if (std::ranges::any_of(plans_, [](const auto& entry) { return entry.second.has_guard; }))
      text += kAssertDeclaration;
    Notes all;
    for (const SymbolId id : kept) all.helpers.merge(notes_[id].helpers);
    for (const Helper& helper : rewriter_.helpers()) {
      if (all.helpers.contains(helper.name)) text += helper.text;
    }
    return text;
  }

  // Closes the gaps in place, so that a large module is never held twice.
  void assemble(const std::vector<SymbolId>& kept) {
    std::string& text = lowered_.text;
    std::size_t end = 0;
    for (const Piece& piece : pieces_) {
      if (!std::ranges::binary_search(kept, piece.symbol)) continue;
      std::string::traits_type::move(&text[end], &text[piece.start], piece.size);
      end += piece.size;
    }
    text.resize(end);
    text.insert(0, preamble(kept));
  }

  // Each symbol's own, and those of all that it calls.
  std::unordered_map<SymbolId, Families> families_reached() {
    for (const auto& [id, notes] : notes_) lowered_.families |= notes.families;
    std::unordered_map<SymbolId, Families> reached;
    for (Families bit = 1; bit <= lowered_.families; bit <<= 1) {
      if ((lowered_.families & bit) == 0) continue;
      for (const auto& [id, origin] : leading_to([&](const Notes& n) { return n.families & bit; }))
        reached[id] |= bit;
    }
    return reached;
  }

  void report() {
    auto families = families_reached();
    const auto unordered =
        leading_to([](const Notes& notes) { return notes.griddepcontrol_removed; });
    std::set<std::string> kinds;
    for (const auto& [id, notes] : notes_) kinds.insert(notes.slow.begin(), notes.slow.end());
    std::unordered_map<SymbolId, std::vector<std::string>> slow;
    for (const std::string& kind : kinds) {
      for (const auto& [id, origin] :
           leading_to([&](const Notes& n) { return n.slow.contains(kind); })) {
        slow[id].push_back(kind);
      }
    }
    std::vector<SymbolId> kernels;
    std::ranges::copy_if(symbols_, std::back_inserter(kernels), [&](SymbolId id) {
      return std::ranges::binary_search(module_.kernels, id);
    });
    const std::vector<SymbolId> stubs = stubs_among(module_, kernels);
    for (const SymbolId id : symbols_) {
      const Symbol& symbol = module_.symbols[id];
      Outcome outcome{.name = std::string(symbol.name)};
      if (withheld_.contains(id)) outcome.refusal = withheld_[id];
      if (refused_.contains(id)) outcome.refusal = notes_[refused_[id]].refusal;
      if (symbol.kind == Symbol::Kind::kKernel && symbol.defined) {
        outcome.stub = std::ranges::binary_search(stubs, id);
        outcome.griddepcontrol_removed = unordered.contains(id);
        outcome.slow = std::move(slow[id]);
        outcome.families = families[id];
        if (!outcome.refusal && needs_parameter_block(symbol, dialect_)) {
          for (const Parameter& one : symbol.parameters)
            outcome.parameter_block.push_back({one.offset, one.size});
        }
        if (!outcome.refusal && oversized_.contains(id))
          outcome.static_shared_bytes = oversized_[id];
        lowered_.kernels.push_back(std::move(outcome));
      } else if (outcome.refusal && (symbol.exported || has_single_instance(symbol))) {
        lowered_.refused_symbols.push_back(std::move(outcome));
      }
    }
  }

  const Module& module_;
  Dialect dialect_;
  Rewriter rewriter_;
  std::vector<SymbolId> roots_;
  std::vector<SymbolId> symbols_;
  std::vector<Piece> pieces_;
  std::unordered_map<SymbolId, Notes> notes_;
  std::unordered_map<SymbolId, SymbolId> refused_;  // each with the symbol that is to blame
  std::unordered_map<SymbolId, LockstepPlan> plans_;
  std::unordered_map<SymbolId, std::uint64_t> oversized_;  // each with its static shared memory
  // Functions that other modules may not call. This module's kernels are checked with them.
  std::unordered_map<SymbolId, Refusal> withheld_;
  Lowered lowered_;
};

Result<Lowered> lower(const Module& module, std::vector<SymbolId> roots, const Target& target) {
  auto dialect = choose_dialect(module.header, target);
  if (!dialect) return dialect.error();
  dialect->version = version_for_parameters(module, *dialect, target.max_ptx);
  matrix::survey(module, slice(module, roots), *dialect);
  return Lowering(module, *dialect, std::move(roots)).run();
}

}  // namespace

Result<Lowered> lower_part(const Module& module, const Part& part, const Target& target) {
  std::vector<SymbolId> roots = part.kernels;
  roots.insert(roots.end(), part.variables.begin(), part.variables.end());
  return lower(module, std::move(roots), target);
}

Result<Lowered> lower_kernel(const Module& module, std::string_view name, const Target& target) {
  if (module.kernel(name) == nullptr) {
    return Error{"the module has no kernel named " + printable(name)};
  }
  return lower(module, {*module.id_of(name)}, target);
}

Result<Lowered> lower_module(const Module& module, const Target& target) {
  std::vector<SymbolId> roots;
  for (SymbolId id = 0; id < module.symbols.size(); ++id) {
    const Symbol& symbol = module.symbols[id];
    if (symbol.kind == Symbol::Kind::kKernel || symbol.exported || !symbol.defined ||
        has_single_instance(symbol)) {
      roots.push_back(id);
    }
  }
  return lower(module, std::move(roots), target);
}

}  // namespace gpushim::ptx
