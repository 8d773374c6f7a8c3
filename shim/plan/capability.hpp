#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "plan/module_plan.hpp"

namespace gpushim::plan {

// A compute capability that is reported in place of the GPU's, and the repair that calls for it.
struct Alteration {
  int sm = 0;
  Cause cause;
  Method method;
  int source_sm = 0;  // of the machine code, if that is lifted

  int code_sm() const { return source_sm != 0 ? source_sm : sm; }
};

// A group that sees sm_70 or later hears of at least so much shared memory for a block, since no
// such GPU has less. llama.cpp finds no kernel for Q2_K in Pascal's 48 KiB.
inline constexpr std::uint64_t kLeastHeardSharedBytes = 64 << 10;

Alteration for_lowering(int sm);
// What a host half must hear on `gpu` for a plan that has an `assumed_sm`.
Alteration alteration_for(const Plan& plan, int gpu);

// Decides what compute capability a group of files hears, from its largest body of device code.
class CapabilitySurvey {
 public:
  explicit CapabilitySurvey(const Machine& machine, Mode mode = Mode::kSafe, Skips skips = {})
      : machine_(machine), mode_(mode), skips_(std::move(skips)) {}

  // False once the answer is the truth, whatever else is added.
  bool add(const image::Container& module) { return add(module, true); }
  // A donor's module or relocatable code, whose PTX stands in for modules that have none.
  bool add_substitute(const image::Container& module);

  // The smallest change that serves three quarters of the modules, if next to none can run as they
  // are.
  std::optional<Alteration> altered() const;
  // Whether it has code that runs or PTX, so that a donor's has no say.
  bool is_self_sufficient() const { return running_ > 0 || !ptx_targets_.empty(); }

 private:
  // The headers of a module that cannot run under the true answer. Its bytes may be gone.
  struct Stranded {
    image::Container module;
    Cause cause;
    Method method;
    int sibling_sm = 0;
    image::Container own;  // all its images; none of a substitute, which is not lifted
  };

  struct Service {
    Alteration alteration;
    std::size_t modules = 0;
  };

  bool add(const image::Container& module, bool is_own);
  // Empty if a program that hears `sm` cannot have this module.
  Method method_for(const Stranded& one, int sm) const;
  // Unset if that serves too few.
  std::optional<Service> served_from(int sm) const;
  std::optional<Alteration> served_by_lifting(int distance) const;

  Machine machine_;
  Mode mode_;
  Skips skips_;
  std::size_t running_ = 0;
  std::vector<Stranded> stranded_;
  std::set<int> ptx_targets_;
  std::set<int> liftable_targets_;
  bool has_substitutes_ = false;
};

// What a program hears that asks, and whose largest body of device code is this.
ReportedSm capability_for(std::span<const image::Container> modules,
                          std::span<const image::Container> objects, const Machine& machine,
                          const Policy& policy);

}  // namespace gpushim::plan
