#pragma once

#include <optional>

#include "trace/events.hpp"

// Each thread's last launches. The wrappers note them on the healthy path, before the real call.
namespace gpushim::explain {

// Which argument is the kernel or graph, if the function is a launch that is noted.
std::optional<int> launched_slot(api::Function function);

// If the failure is the late report of a kernel's crash, lists the launches and names the last.
void add_last_launches(trace::Failure& failure);

// The call has failed, so if it is a launch it started nothing.
void forget_failed_launch(api::Function function);

}  // namespace gpushim::explain
