#pragma once

#include <functional>

#include "plan/ladder.hpp"
#include "repair/translator.hpp"

namespace gpushim::repair {

// Code made from one image, ready for the driver.
struct Candidate {
  std::string bytes;  // a fat binary if it came from one, or has compiler options
  Translation translation;
  bool rewritten = false;  // more than its header has changed
};

// Gives the candidate to the driver. Returns why it was refused, if it was.
using Attempt = std::function<std::optional<Error>(const Candidate&)>;

// Carries out the plan for one image, by the least change that the driver takes: the image unpacked
// and with an older .version, then rewritten, then compiled. `translator` is for the plan's image.
Result<Candidate> climb(const plan::Plan& plan, Translator& translator, Target target,
                        Selection selection, const Attempt& attempt);

// The plan's methods, as they turned out for the candidate that was taken.
std::vector<plan::Method> methods_used(const plan::Plan& plan, const Candidate& taken);

// Whether the plan's image needs the rewriter before the driver can take it at all.
bool needs_rewriting(const plan::Plan& plan, Target target);

// A module with nothing in it.
std::string empty_module(Target target);

}  // namespace gpushim::repair
