#include "pack/pack_set.hpp"

namespace gpushim::pack {

PackSet::PackSet(const std::vector<std::string>& packs, const std::vector<std::string>& donors,
                 toolchain::Places places)
    : places_(std::move(places)) {
  for (const std::string& path : packs) {
    if (const auto entries = read_pack(path)) {
      entries_.insert(entries_.end(), entries->begin(), entries->end());
    } else {
      errors_.push_back(entries.error());
    }
  }
  for (const std::string& path : donors) entries_.push_back({.path = path});
}

// Indexing takes seconds, so it is done outside the lock; the cache keeps it from being done twice.
const Result<Donor>& PackSet::donor(const Entry& entry) {
  std::unique_lock lock(mutex_);
  if (const auto known = donors_.find(entry.path); known != donors_.end()) return known->second;
  lock.unlock();
  auto opened = Donor::open(entry.path, {places_.cache, places_.cache_size});
  lock.lock();
  return donors_.emplace(entry.path, std::move(opened)).first->second;
}

void PackSet::add_donors_to(plan::CapabilitySurvey& survey) const {
  if (survey.is_self_sufficient()) return;
  for (const Entry& entry : entries_) {
    const auto modules = entry.is_compiled() ? modules_at(entry.path) : Error{};
    if (!modules) continue;
    for (const Module& module : *modules) {
      if (!survey.add_substitute(module.container)) return;
    }
  }
}

std::optional<int> PackSet::tuning(const std::vector<int>& list, int gpu,
                                   std::optional<int> candidate) {
  const std::lock_guard lock(mutex_);
  if (candidate) tunings_.try_emplace({list, gpu}, *candidate);
  const auto found = tunings_.find({list, gpu});
  return found != tunings_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace gpushim::pack
