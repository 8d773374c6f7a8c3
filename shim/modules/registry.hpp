#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "modules/repaired_module.hpp"
#include "modules/spilled_kernel.hpp"

namespace gpushim::modules {

class PackKernels;

// How a module or library fares on one kind of GPU.
struct GpuState {
  std::unique_ptr<RepairedModule> repaired;
  int refused_with = 0;  // set if the shim must fail calls that the driver would not
};

// A module or library that the program has loaded.
struct LoadedModule {
  Source source;
  Loader loader;
  void* handle = nullptr;           // as the program has it
  bool handle_is_repaired = false;  // the original did not load
  bool from_link = false;    // a cubin whose inputs were judged in its place, as they were linked
  plan::KernelPlans linked;  // of the kernels in a cubin that was linked from lowered PTX
  // A runtime before CUDA 12 looks every kernel up, whatever the driver's loading mode.
  bool asked_for_everything = false;

  std::atomic<bool> supplied{false};  // a pack has answered for a kernel that it lacks

  // The driver chose its image, with no regard to an altered capability.
  std::atomic<bool> ran_as_given{false};
  // The kind of GPU on which it must not run again, because the program has since seen the
  // capability of a GPU that would run another of its images.
  std::atomic<int> stopped_on{0};
  static constexpr int kEveryKind = -1;  // once there are two

  // Held while the module is judged or repaired, so that each repair is made once.
  std::recursive_mutex mutex;
  enum class Health { kUnjudged, kFine, kUnfit, kUnfitOnSomeGpus };
  Health health = Health::kUnjudged;                       // of a library, over all GPUs
  std::map<int, GpuState> by_gpu;                          // by compute capability
  std::map<int, std::shared_ptr<PackKernels>> from_packs;  // likewise
  std::map<std::pair<int, std::string>, void*> kernels_by_gpu;
  std::map<std::pair<int, std::string>, SpilledKernel> spilled;  // by the GPU's ordinal
  std::map<std::string, std::optional<image::Signature>> signatures;
  std::optional<std::vector<std::string>> stubs;  // see explain/stubs.hpp
};

// What is known of one handle.
struct HandleInfo {
  std::shared_ptr<LoadedModule> module;
  RepairedModule* repaired = nullptr;  // that a module's or function's handle belongs to
  std::string kernel;                  // empty for a module or library
  plan::KernelPlan kernel_plan;
  bool varies_by_gpu = false;    // a CUkernel that stands for different code on different GPUs
  CUcontext context = nullptr;   // that a module's or function's handle ends with
  std::uint64_t serial = 0;      // the registry's
  bool is_stub = false;          // its launch goes ahead, and is reported
  bool is_spilled_copy = false;  // see SpilledKernel

  bool is_library_kernel() const { return module->loader.library && context == nullptr; }

  // Whether a launch must do more than go to the driver.
  bool needs_watching() const {
    return varies_by_gpu || is_stub || kernel_plan.serialised || kernel_plan.host ||
           !kernel_plan.parameter_block.empty() || kernel_plan.static_shared_bytes != 0 ||
           !kernel_plan.refusal.empty();
  }
};

class Registry {
 public:
  // A handle that the driver gives out again replaces what was known of it.
  void add(const void* handle, HandleInfo known);
  std::shared_ptr<const HandleInfo> find(const void* handle);
  void remove(const LoadedModule& module);
  // Forgets a destroyed context's handles, but not those that were added since serial() was
  // `before`: they are a new context's, at the same address.
  void remove_context(CUcontext context, std::uint64_t before);
  std::uint64_t serial() const { return serial_; }
  std::vector<std::shared_ptr<LoadedModule>> all_modules();
  // In a child of fork: a module that another thread was working on is half made, and its lock
  // would never be free.
  void forked() noexcept;

  std::mutex mutex;

 private:
  struct Owned {
    std::shared_ptr<LoadedModule> module;
    std::vector<const void*> handles;
  };

  void remove_locked(const LoadedModule& module);

  std::atomic<std::uint64_t> serial_{0};
  std::unordered_map<const void*, std::shared_ptr<const HandleInfo>> handles_;
  std::unordered_map<const LoadedModule*, Owned> modules_;
  std::vector<std::shared_ptr<LoadedModule>> abandoned_;
};

Registry& registry();

// Whether any kernel that the program holds was repaired, or varies by GPU.
inline constinit std::atomic<bool> any_kernel_repaired{false};
// Whether any has lost its griddepcontrol.wait.
inline constinit std::atomic<bool> any_wait_removed{false};

// From now on, every launch goes through its handler, and the next one asks the registry anew.
void watch_launches();
bool watching_launches();
// Whether launches also go through their handler while no kernel needs it.
void watch_launches_for_now(bool on);

}  // namespace gpushim::modules
