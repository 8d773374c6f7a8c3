#pragma once

#include <optional>
#include <set>
#include <vector>

#include "plan/ladder.hpp"

namespace gpushim::plan {

// A compute capability that is reported in place of the GPU's, and the repair that calls for it.
struct Alteration {
  int sm = 0;
  Cause cause;
  Method method;
};

// Decides what compute capability a group of files hears, from its largest body of device code.
class CapabilitySurvey {
 public:
  explicit CapabilitySurvey(const Machine& machine, Mode mode = Mode::kSafe)
      : machine_(machine), mode_(mode) {}

  // False once the answer is the truth, whatever else is added.
  bool add(const image::Container& module);
  // A donor's module or relocatable code, whose PTX stands in for modules that have none.
  bool add_substitute(const image::Container& module);

  // The target nearest the GPU that serves three quarters of the modules, if next to none can run
  // as they are.
  std::optional<Alteration> altered() const;
  bool saw_code() const { return running_ > 0 || !stranded_.empty(); }
  // Whether it has code that runs or PTX, so that a donor's has no say.
  bool is_self_sufficient() const { return running_ > 0 || !ptx_targets_.empty(); }

 private:
  // The headers of a module that cannot run under the true answer. Its bytes may be gone.
  struct Stranded {
    image::Container module;
    Cause cause;
    Method method;
    int sibling_sm = 0;
  };

  std::optional<Alteration> served_from(int sm) const;

  Machine machine_;
  Mode mode_;
  std::size_t running_ = 0;
  std::vector<Stranded> stranded_;
  std::set<int> ptx_targets_;
  bool has_substitutes_ = false;
};

}  // namespace gpushim::plan
