#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/choice.hpp"
#include "plan/names.hpp"

namespace gpushim::plan {

enum class Mode { kOff, kSafe, kAll };

struct Machine {
  int sm = 0;
  Version driver;
  image::Allowed allowed;
};

// The compute capability that a module's host half has heard, or will hear, for a GPU.
struct Told {
  int sm = 0;
  bool altered = false;
  bool unseen = false;  // it can also learn the truth, by a route that the shim does not control

  friend bool operator==(const Told&, const Told&) = default;
};

struct Policy {
  Mode mode = Mode::kSafe;
  std::optional<Told> told;
  bool closed = false;  // the code is that of one of NVIDIA's libraries
};

// What to do with one container on one GPU.
struct Plan {
  Cause cause;                        // empty if it runs as it is
  int status = 0;                     // what the driver answers for that cause
  std::optional<image::Image> image;  // the one to run, or to repair and run
  std::vector<Method> methods;        // empty if there is no repair
  std::string withheld;               // why a repair that exists is not made
  Version compiler;                   // the NVRTC that is too old, if that is the cause
  int assumed_sm = 0;  // the image's target, if a host half that hears the truth expects other code

  bool uses(Method method) const;
};

Plan plan_for(const image::Container& container, const Machine& machine, const Policy& policy);

// The code that a real GPU of capability `told` would run, in a form that this GPU can be given.
const image::Image* image_as_told(const image::Container& container, const Machine& machine,
                                  int told);

// Takes in what only the driver's compiler can tell: that PTX which seemed fit is too old for it.
void reconsider(Plan& plan, int status, std::string_view jit_log, const Policy& policy);

// A module as a program gives it. With -rdc, the driver links `objects` if `main` has no image for
// it.
struct Code {
  image::Container main;
  std::vector<image::Container> objects;
};

// `whole` speaks for the module. If the objects are what runs, each has a plan, and `whole` is that
// of the first one in trouble, with the methods of all.
struct CodePlan {
  Plan whole;
  std::vector<Plan> objects;
};

CodePlan plan_for(const Code& code, const Machine& machine, const Policy& policy);

}  // namespace gpushim::plan
