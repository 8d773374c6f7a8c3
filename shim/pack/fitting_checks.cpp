// Whether a replacement may take a kernel's place.
#include <algorithm>

#include "pack/fitting.hpp"
#include "pack/names.hpp"

namespace gpushim::pack {
namespace {

constexpr std::string_view kNeedsAll = ". GPUSHIM_REPAIR=all would use it regardless";

// Equal names do not prove equal behaviour.
std::optional<Error> doubt_about(const std::string& kernel, const Piece& piece,
                                 const std::string& original, const Inventory& own) {
  if (const auto words = release_difference(original, piece.module.file))
    return Error{cat(*words, kNeedsAll)};
  // PyTorch wraps CUB in a namespace of its own, which hides the version that tuned its kernels.
  const auto list = tuned_for(kernel);
  const Version ours = own.ptx_version;
  const Version theirs = piece.inventory.ptx_version;
  if (list && list->empty() && ours != Version{} && theirs != Version{} && ours != theirs) {
    return Error{cat("it is from another CUDA toolkit, whose CUB may tune this kernel differently",
                     kNeedsAll)};
  }
  return std::nullopt;
}

// A source may spell a kernel's parameters in its own way, unless they are what tells it apart.
std::optional<Error> mistaken_overload(const std::string& kernel, const std::string& offered,
                                       const Inventory& own) {
  const Spelling wanted = spelling_of(kernel);
  if (spelling_of(offered).parameters == wanted.parameters) return std::nullopt;
  for (const auto& [name, facts] : own.kernels) {
    const Spelling other = spelling_of(name);
    if (other.name == wanted.name && other.parameters != wanted.parameters) {
      return Error{cat("its ", demangle(offered), " may be meant for another overload, such as ",
                       demangle(name))};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Error> Fitting::check(const std::string& kernel, const Replacement& replacement,
                                    const Situation& situation) {
  const Inventory& own = inventory(situation);
  // A variable that the original is known to use is needed, whether or not the replacement has it.
  std::vector<std::string> keys = own.uses_known ? own.may_use(kernel) : std::vector<std::string>();
  if (const Piece* piece = replacement.piece.get()) {
    if (const auto original = signature(kernel, situation)) {
      const auto& offered = piece->inventory.kernels.at(replacement.name).signature;
      if (auto words = layout_difference(*original, offered)) return Error{*std::move(words)};
    }
    if (piece->from_source) {
      if (auto error = mistaken_overload(kernel, replacement.name, own)) return error;
    }
    if (replacement.entry->kind == Entry::Kind::kDonor &&
        situation.policy.mode != plan::Mode::kAll) {
      if (auto doubt = doubt_about(kernel, *piece, original_.file, own)) return doubt;
    }
    const std::vector<std::string> used = piece->inventory.may_use(replacement.name);
    keys.insert(keys.end(), used.begin(), used.end());
  }
  // A template has one definition, but a static kernel has the same name in every source file.
  if (!replacement.entry->is_compiled() && situation.policy.mode != plan::Mode::kAll &&
      !spelling_of(kernel).name.ends_with('>')) {
    const Result<Donor>& program = shelf_.donor({.path = original_.file});
    if (program && program->has_namesakes(kernel)) {
      return Error{cat(file_name(original_.file),
                       " has different kernels of this name, and it may be meant for another",
                       kNeedsAll)};
    }
  }
  if (const auto list = tuned_for(kernel)) {
    const int wanted = tuning_of(kernel, situation).value_or(replacement.sm);
    const int agreed = *shelf_.tuning(*list, situation.machine.sm, wanted);
    if (agreed != replacement.sm) {
      return Error{cat("it is for sm_", replacement.sm,
                       ", and CUB's host code chooses its tuning for sm_", agreed)};
    }
  }
  return house(std::move(keys), replacement, situation);
}

std::optional<Error> Fitting::house(std::vector<std::string> keys, const Replacement& replacement,
                                    const Situation& situation) {
  const Inventory& own = inventory(situation);
  for (std::string& key : keys) {
    const auto ours = own.variables.find(key);
    if (ours == own.variables.end() && !unreadable_) {
      key = cat(key, " of ", file_name(replacement.file()));
      continue;
    }
    if (original_.own == Original::Own::kAll ||
        (original_.own == Original::Own::kRepaired && unreadable_))
      return Error{cat(would_split(key), ", which is the module's own")};
    if (unreadable_) continue;
    if (replacement.piece && replacement.piece->inventory.variables.contains(key)) {
      const Inventory::Variable& theirs = replacement.piece->inventory.variables.at(key);
      if (theirs.size != ours->second.size || theirs.managed != ours->second.managed) {
        return Error{cat("its variable ", key, " of ", theirs.size,
                         " bytes is not declared like the original's of ", ours->second.size)};
      }
    }
    if (original_.own != Original::Own::kRepaired || homes_.find(key) != nullptr) continue;
    // The ladder can run all of these kernels, so the pack must take all or none.
    for (const auto& [user, facts] : own.kernels) {
      const bool uses = !own.uses_known || std::ranges::count(facts.variables, key) > 0;
      if (uses && entry_for(user, situation) != replacement.entry)
        return Error{cat(would_split(key), ", such as ", demangle(user))};
    }
  }
  return homes_.settle(keys, replacement);
}

std::optional<Error> Fitting::keep_own(const std::string& kernel) {
  if (inventory_) return homes_.settle(inventory_->may_use(kernel), {});
  // No replacement has been made yet, and most modules never get one.
  kept_early_.insert(kernel);
  return std::nullopt;
}

}  // namespace gpushim::pack
