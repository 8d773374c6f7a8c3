#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "pack/donor.hpp"
#include "pack/manifest.hpp"
#include "plan/capability.hpp"
#include "toolchain/system_tools.hpp"

namespace gpushim::pack {

// The packs and donors that the user named, and what all modules must agree on in using them.
// Threads may share it.
class PackSet {
 public:
  PackSet(const std::vector<std::string>& packs, const std::vector<std::string>& donors,
          toolchain::Places places);

  // In the order in which they are tried.
  const std::vector<Entry>& entries() const { return entries_; }
  // One for each pack that could not be read, and so has no entries.
  const std::vector<Error>& errors() const { return errors_; }
  const toolchain::Places& places() const { return places_; }

  // Of a compiled entry. It is opened once.
  const Result<Donor>& donor(const Entry& entry);

  // A donor's code stands for the program's own under the capability rule, where that has no PTX.
  void add_donors_to(plan::CapabilitySurvey& survey) const;

  // CUB asks one kernel for its PTX target, and tunes all others of that architecture list by the
  // answer. The first target that is proposed for a list and a GPU holds; this returns it.
  std::optional<int> tuning(const std::vector<int>& list, int gpu, std::optional<int> candidate);

 private:
  std::vector<Entry> entries_;
  std::vector<Error> errors_;
  toolchain::Places places_;

  std::mutex mutex_;
  std::map<std::string, Result<Donor>> donors_;
  std::map<std::pair<std::vector<int>, int>, int> tunings_;
};

}  // namespace gpushim::pack
