#pragma once

#include <functional>

#include "plan/methods/translator.hpp"

namespace gpushim::plan {

// Code made from one image, ready for the driver.
struct Candidate {
  std::string bytes;  // a fat binary if it came from one, or has compiler options
  Translation translation;
  std::vector<Method> methods;  // the plan's, as they turned out
};

Candidate candidate_of(const Plan& plan, Translation translation);

// Gives the candidate to the driver. Returns why it was refused, if it was.
using Attempt = std::function<std::optional<Error>(const Candidate&)>;

// Carries out the plan for one image: the first method whose code has every kernel and is taken, or
// else the one that refuses the fewest. With no `attempt`, any code is taken.
Result<Candidate> apply_plan(const Plan& plan, Translator& translator, Selection selection,
                             const Attempt& attempt = {});

// Whether the module is repaired a part at a time, at the first look-up of a name in each.
bool is_repaired_in_parts(const Plan& plan, Translator& translator);

// A module with nothing in it.
std::string empty_module(Target target);
// One in which the kernel only traps.
std::string trap_module(Target target, const std::string& kernel);

}  // namespace gpushim::plan
