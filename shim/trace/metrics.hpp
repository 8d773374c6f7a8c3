#pragma once

#include "plan/names.hpp"

// Counters for Prometheus's textfile collector, in the folder that GPUSHIM_METRICS names. All the
// processes of a user add to one file. Without the variable, these do nothing.
namespace gpushim::trace {

void tally_failure(plan::Cause cause, bool expected);
// `event` is "repair" or "refusal".
void tally_action(std::string_view event, plan::Method method, plan::Cause cause);

// The process is ending: saves what is left, and from now on each count at once.
void finish_metrics();

}  // namespace gpushim::trace
