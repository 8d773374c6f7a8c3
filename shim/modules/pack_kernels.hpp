#pragma once

#include <set>

#include "modules/repaired_module.hpp"
#include "pack/replacer.hpp"

namespace gpushim::modules {

// What packs give to one module or library on one kind of GPU, loaded as the program asks for it.
// Its owner's lock guards it.
class PackKernels {
 public:
  // `status` is the driver's error for the original. `source` and `loader` must outlive this.
  PackKernels(const Source& source, const ModulePlan& planned, const Loader& loader,
              pack::Original::Own own, int status);

  struct Supplied {
    Held held;
    std::string file;
    std::string detail;  // how it was made, if it was made just now
  };
  // As in pack::Candidate.
  using Answer = std::optional<Result<Supplied>>;

  Answer kernel(const std::string& name);
  Answer variable(const std::string& name);
  std::optional<Error> keep_own(const std::string& kernel) { return replacer_.keep_own(kernel); }
  // The original's. Empty if they cannot be read.
  std::vector<std::string> kernels();

  // Whether some kernel was made for a program that hears another capability than this.
  bool assumed_other_than(int sm) const;
  void unload_all();

 private:
  std::optional<pack::TargetGpu> target_gpu();
  Result<Supplied> load_kernel(const std::string& name, const pack::Replacement& replacement,
                               const pack::TargetGpu& target_gpu);
  Result<Held> load_host(const std::string& name, const pack::Replacement& replacement,
                         const pack::TargetGpu& target_gpu);
  Result<Held> load_pack_code(const pack::Replacement& replacement, std::string& methods);
  Result<void*> load_text(const std::string& ptx);

  const Source& source_;
  const Loader& loader_;
  ModulePlan planned_;
  pack::Original::Own own_;
  int status_;
  bool has_bytes_;
  pack::Replacer replacer_;
  std::optional<int> would_hear_;
  std::set<int> assumed_;
  std::map<std::string, Result<Supplied>> kernels_;
  std::map<std::shared_ptr<const pack::PackCode>, Result<std::unique_ptr<RepairedModule>>>
      repaired_;
  std::map<std::string, void*> texts_;
};

}  // namespace gpushim::modules
