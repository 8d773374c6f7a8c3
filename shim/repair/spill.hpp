#pragma once

#include "modules/registry.hpp"

// Serves repaired kernels that want more shared memory than the GPU has, by copies that have the
// rest in global memory. docs/internals/shared-memory.md has the rules.
namespace gpushim::repair {

// One kernel on one GPU. It holds its module's lock.
class Spiller {
 public:
  // `handle` is the driver's, and does not vary by GPU.
  Spiller(void* handle, std::shared_ptr<const modules::HandleInfo> known, real::Device device);

  // Null unless the kernel declares too much, or start() has been called.
  modules::SpilledKernel* state() const { return state_; }
  // Whether it has a state on any GPU.
  bool is_spilled_anywhere() const;
  // Null for a kernel that the program would not have had more for, had it needed no repair.
  modules::SpilledKernel* start();

  // Why there can be no copy for so much dynamic memory.
  std::optional<plan::KernelPlan> obstacle(std::uint64_t dynamic_bytes);
  // The copy's function in `context`, which is loaded at its first use.
  Result<void*, plan::KernelPlan> copy_for(const api::Call& call, CUcontext context,
                                           std::uint64_t dynamic_bytes);

 private:
  std::uint64_t attribute(CUfunction_attribute which) const;
  std::optional<modules::ModulePlan> module_plan() const;
  Result<plan::Candidate> make_code() const;
  plan::KernelPlan refusal(std::uint64_t dynamic_bytes, std::string_view why, int status) const;
  std::optional<Error> load(modules::SpilledKernel::Copy& copy, std::uint64_t dynamic_bytes) const;
  std::optional<Error> fill_table(const modules::SpilledKernel::Copy& copy,
                                  std::uint64_t dynamic_bytes) const;
  void announce(const api::Call& call, std::uint64_t dynamic_bytes) const;

  void* handle_;
  std::shared_ptr<const modules::HandleInfo> known_;
  modules::LoadedModule& module_;
  real::Device device_;
  std::unique_lock<std::recursive_mutex> lock_;
  modules::SpilledKernel* state_ = nullptr;
};

// For a module that has been unloaded. The caller holds its lock.
void unload_copies(modules::LoadedModule& module);

}  // namespace gpushim::repair
