#pragma once

#include <set>

#include "pack/pack_set.hpp"
#include "pack/source.hpp"
#include "pack/variable_owners.hpp"

namespace gpushim::pack {

// A module of the program's, whose bytes must be valid whenever its Replacer is used.
struct Original {
  // What of its own code runs on this GPU.
  enum class Own { kNothing, kRepaired, kAll };

  std::string file;
  image::Container container;         // with no images if its bytes were not kept
  std::optional<image::Image> image;  // the one that runs, if one does
  Own own = Own::kNothing;
  std::vector<image::Container> objects;  // with -rdc, what `container` was linked from
};

// Unset if no entry is for it; an error, which names the file, if one is and cannot be used.
using Candidate = std::optional<Result<Replacement>>;

// Chooses and checks the replacements for one module on one kind of GPU.
class Replacer {
 public:
  Replacer(PackSet& pack_set, Original original)
      : pack_set_(pack_set), original_(std::move(original)) {}

  Candidate kernel(const std::string& name, const TargetGpu& target_gpu);
  // Asked for by the host, perhaps before any kernel.
  Candidate variable(const std::string& name, const TargetGpu& target_gpu);
  // Why the module's own code may not serve this kernel: its variables have gone to a replacement.
  std::optional<Error> keep_own(const std::string& kernel);

  // Empty if the original cannot be read.
  const Inventory& inventory(const TargetGpu& target_gpu);
  // From whichever of the original's images has the kernel.
  std::optional<image::Signature> signature(const std::string& kernel, const TargetGpu& target_gpu);

 private:
  using Made = Result<std::shared_ptr<const PackCode>>;
  using NamedCode = std::pair<std::shared_ptr<const PackCode>, std::vector<std::string>>;

  const Entry* entry_for(const std::string& kernel, const TargetGpu& target_gpu);
  Result<Replacement> from(const Entry& entry, const std::string& kernel,
                           const TargetGpu& target_gpu);
  Result<Replacement> from_donor(const Entry& entry, const std::string& kernel,
                                 const TargetGpu& target_gpu);
  Result<Replacement> from_source(const Entry& entry, const std::string& kernel,
                                  const TargetGpu& target_gpu);
  Result<Made> donor_code(const Entry& entry, const std::string& kernel,
                          const TargetGpu& target_gpu);
  const Result<NamedCode>& source_code(const Entry& entry, const std::vector<std::string>& kernels,
                                       const ArchMacros& macros, const TargetGpu& target_gpu);
  std::optional<int> tuning_of(const std::string& kernel, const TargetGpu& target_gpu);
  ArchMacros macros_for(const std::string& kernel, const TargetGpu& target_gpu);

  std::optional<Error> check(const std::string& kernel, const Replacement& replacement,
                             const TargetGpu& target_gpu);
  std::optional<Error> assign_owner(std::vector<std::string> keys, const Replacement& replacement,
                                    const TargetGpu& target_gpu);

  PackSet& pack_set_;
  Original original_;
  std::optional<Inventory> inventory_;
  bool unreadable_ = false;
  std::set<std::string> kept_early_;  // the module's own kernels, given out before `inventory_`
  VariableOwners owners_;
  std::map<std::string, Candidate> candidates_;
  std::map<std::pair<const Module*, std::optional<int>>, Made> donor_codes_;
  std::map<std::string, Result<NamedCode>> source_codes_;
};

}  // namespace gpushim::pack
