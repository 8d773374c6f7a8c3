// Which entry a kernel gets, and the code for it. fitting_checks.cpp decides whether it may.
#include "pack/fitting.hpp"

#include <algorithm>
#include <set>

#include "image/container.hpp"
#include "pack/host.hpp"
#include "pack/names.hpp"

namespace gpushim::pack {
namespace {

// The member of an architecture list whose code a GPU would run, or else the nearest.
int member_for(const std::vector<int>& list, int sm) {
  const auto above = std::ranges::upper_bound(list, sm);
  return list.empty() ? sm : above == list.begin() ? *above : above[-1];
}

}  // namespace

const Inventory& Fitting::inventory(const Situation& situation) {
  if (inventory_) return *inventory_;
  // The image that is nearest to this GPU's is the likeliest to have what it would have.
  std::optional<image::Image> nearest = original_.image;
  const auto distance = [&](const image::Image& image) {
    return std::abs(image.arch.sm - situation.heard);
  };
  for (const image::Image& image : original_.container.images) {
    const bool readable = image.kind == image::Kind::kCubin || image.kind == image::Kind::kPtx;
    if (!original_.image && readable && (!nearest || distance(image) < distance(*nearest)))
      nearest = image;
  }
  auto taken = nearest ? inventory_of(*nearest) : Error{};
  unreadable_ = !taken;
  if (!taken) return inventory_.emplace();
  for (const std::string& kernel : kept_early_) homes_.settle(taken->may_use(kernel), {});
  return inventory_.emplace(*std::move(taken));
}

std::optional<image::Signature> Fitting::signature(const std::string& kernel,
                                                   const Situation& situation) {
  const auto& kernels = inventory(situation).kernels;
  if (const auto found = kernels.find(kernel); found != kernels.end())
    return found->second.signature;
  std::vector<image::Image> images = original_.container.images;
  for (const image::Container& object : original_.objects)
    images.insert(images.end(), object.images.begin(), object.images.end());
  for (const image::Image& image : images) {
    if (auto signature = image::signature_in(image, kernel)) return signature;
  }
  return std::nullopt;
}

// Compiled code is a match only for the kernels that it has. Where it has one and this GPU cannot
// run it, a later entry may do better.
const Entry* Fitting::entry_for(const std::string& kernel, const Situation& situation) {
  const std::vector<std::string> aliases = aliases_of(kernel);
  const Entry* unfit = nullptr;
  for (const Entry& entry : shelf_.entries()) {
    if (!entry.matches(aliases)) continue;
    if (!entry.is_compiled()) return &entry;
    const auto piece = donor_piece(entry, kernel, situation);
    if (!piece) return &entry;
    if (!*piece) {
      unfit = unfit != nullptr ? unfit : &entry;
    } else if (**piece && (**piece)->inventory.name_for(kernel) != nullptr) {
      return &entry;
    }
  }
  return unfit;
}

Offer Fitting::kernel(const std::string& name, const Situation& situation) {
  if (const auto known = offers_.find(name); known != offers_.end()) return known->second;
  const Entry* entry = entry_for(name, situation);
  if (entry == nullptr) return std::nullopt;
  Result<Replacement> offer = from(*entry, name, situation);
  if (const auto error = offer ? check(name, *offer, situation) : std::nullopt)
    offer = Error{cat(offer->file(), ": ", error->message)};
  return offers_[name] = std::move(offer);
}

Offer Fitting::variable(const std::string& name, const Situation& situation) {
  const std::string key = variable_key(name);
  const Inventory& own = inventory(situation);
  std::set<const Entry*> asked;
  for (const auto& [user, facts] : own.kernels) {
    if (homes_.find(key) != nullptr || !own.variables.contains(key)) break;
    const Entry* entry = entry_for(user, situation);
    const bool uses = !own.uses_known || std::ranges::count(facts.variables, key) > 0;
    if (entry == nullptr || (!uses && original_.own != Original::Own::kNothing)) continue;
    // Each of a source's kernels takes a compilation, and any one shows its variables.
    if (!entry->is_compiled() && !asked.insert(entry).second) continue;
    const Offer offer = kernel(user, situation);
    if (*offer && (*offer)->piece && (*offer)->piece->inventory.variables.contains(key))
      house({key}, **offer, situation);
  }
  if (original_.own != Original::Own::kNothing) homes_.settle({key}, {});
  const Replacement* home = homes_.find(key);
  if (home == nullptr || home->entry == nullptr) return std::nullopt;
  if (!home->piece || !home->piece->inventory.variables.contains(key))
    return Error{cat(home->file(), ": it stands for code that uses this variable, and has none")};
  const Inventory::Variable& theirs = home->piece->inventory.variables.at(key);
  if (theirs.has_namesake || (own.variables.contains(key) && own.variables.at(key).has_namesake))
    return Error{cat(home->file(), ": several variables are called ", key)};
  return Replacement{home->entry, home->piece, theirs.name};
}

Result<Replacement> Fitting::from(const Entry& entry, const std::string& kernel,
                                  const Situation& situation) {
  if (entry.is_compiled()) return from_donor(entry, kernel, situation);
  if (entry.kind == Entry::Kind::kSource) return from_source(entry, kernel, situation);
  const auto flags = host_flags(entry);
  if (!flags) return flags.error();
  return Replacement{&entry, nullptr, kernel, dialect_for(kernel, situation).sm, *flags};
}

std::optional<int> Fitting::tuning_of(const std::string& kernel, const Situation& situation) {
  const auto list = tuned_for(kernel);
  if (!list) return std::nullopt;
  if (original_.own != Original::Own::kNothing) return inventory(situation).sm;
  return shelf_.tuning(*list, situation.machine.sm, std::nullopt);
}

Dialect Fitting::dialect_for(const std::string& kernel, const Situation& situation) {
  const std::vector<int> list = tuned_for(kernel).value_or(std::vector<int>());
  return {tuning_of(kernel, situation).value_or(member_for(list, situation.heard)), list};
}

// The outer error is the donor's as a whole, and the inner one that of its module for this GPU. The
// piece is null if the donor has no such kernel.
Result<Fitting::Made> Fitting::donor_piece(const Entry& entry, const std::string& kernel,
                                           const Situation& situation) {
  const Result<Donor>& donor = shelf_.donor(entry);
  if (!donor) return donor.error();
  const auto module = donor->module_with(kernel, original_.file, inventory(situation));
  if (!module) return module.error();
  if (*module == nullptr) return Made(nullptr);
  const auto piece_for = [&](std::optional<int> sm) -> const Made& {
    const auto known = donor_pieces_.find({*module, sm});
    if (known != donor_pieces_.end()) return known->second;
    return donor_pieces_.emplace(std::pair(*module, sm), make_piece(**module, situation, sm, false))
        .first->second;
  };
  const Made& best = piece_for(std::nullopt);
  const auto tuning = tuning_of(kernel, situation);
  return best && tuning && (*best)->inventory.sm != *tuning ? piece_for(tuning) : best;
}

Result<Replacement> Fitting::from_donor(const Entry& entry, const std::string& kernel,
                                        const Situation& situation) {
  const auto made = donor_piece(entry, kernel, situation);
  if (!made || !*made) return made ? made->error() : made.error();
  const Inventory& has = (**made)->inventory;
  return Replacement{&entry, **made, *has.name_for(kernel), has.sm};
}

const Result<Fitting::NamedPiece>& Fitting::source_piece(const Entry& entry,
                                                         const std::vector<std::string>& kernels,
                                                         const Dialect& dialect,
                                                         const Situation& situation) {
  // Paths among the options start from the pack's folder.
  std::string key = cat(entry.path, '\n', entry.options.empty() ? "" : entry.folder, '\n',
                        join(entry.options, "\n"), '\n', join(kernels, " "), '\n', dialect.sm);
  for (const int sm : dialect.list) key += cat(' ', sm);
  if (const auto known = source_pieces_.find(key); known != source_pieces_.end())
    return known->second;
  const auto make = [&]() -> Result<NamedPiece> {
    auto compiled =
        compile_source(entry, kernels, dialect, situation.machine.driver, shelf_.places());
    if (!compiled) return compiled.error();
    const auto text = std::make_shared<const std::string>(std::move(compiled->ptx));
    const auto container = image::read_container(Bytes(*text));
    if (!container) return Error{cat(entry.path, ": its options make NVRTC give no PTX")};
    const Made piece = make_piece({entry.path, text, *container}, situation, std::nullopt, true);
    if (!piece) return piece.error();
    return NamedPiece(*piece, std::move(compiled->names));
  };
  return source_pieces_.emplace(key, make()).first->second;
}

Result<Replacement> Fitting::from_source(const Entry& entry, const std::string& kernel,
                                         const Situation& situation) {
  const Dialect dialect = dialect_for(kernel, situation);
  const auto among = [&](const std::vector<std::string>& kernels) -> Result<Replacement> {
    const Result<NamedPiece>& made = source_piece(entry, kernels, dialect, situation);
    if (!made) return made.error();
    const auto& [piece, names] = *made;
    const auto place =
        static_cast<std::size_t>(std::ranges::find(kernels, kernel) - kernels.begin());
    const std::string* name =
        piece->inventory.name_for(place < names.size() ? names[place] : kernel);
    if (name == nullptr) return Error{cat(entry.path, ": it has no such kernel")};
    return Replacement{&entry, piece, *name, dialect.sm};
  };
  // One compilation gives all kernels that are not templates.
  const bool is_template = spelling_of(kernel).name.ends_with('>');
  if (!is_template) {
    if (const auto& plain = source_piece(entry, {}, dialect, situation); !plain)
      return plain.error();
  }
  Result<Replacement> alone = is_template ? Error{} : among({});
  if (!alone) alone = among({kernel});
  if (!alone || alone->piece->inventory.variables.empty()) return alone;

  // Kernels that share a variable must be compiled together.
  std::vector<std::string> together;
  for (const auto& [other, facts] : inventory(situation).kernels) {
    if (entry_for(other, situation) == &entry && dialect_for(other, situation) == dialect)
      together.push_back(other);
  }
  if (std::ranges::all_of(together, [&](const std::string& other) {
        return other == kernel || alone->piece->inventory.name_for(other) != nullptr;
      }))
    return alone;
  Result<Replacement> shared = among(together);
  return shared ? shared : alone;
}

}  // namespace gpushim::pack
