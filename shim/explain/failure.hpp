#pragma once

#include "api/call.hpp"
#include "trace/events.hpp"

namespace gpushim::explain {

// Explains and records the status if it is a failure. Returns it.
int checked(const api::Call& call, int status, std::string_view jit_log = {}) noexcept;

// What can be said from the call and its status alone.
trace::Failure failure_of(const api::Call& call, int status);

// For a recorded failure that reaches the program: prints it, and lets later ones point back to it.
void report_unrepaired(const trace::Failure& failure, trace::EventId id);

// "cannot run KERNEL on this GPU."
std::string cannot_run(const trace::Subject& subject);

}  // namespace gpushim::explain
