#pragma once

#include <optional>

#include "trace/events.hpp"

// Failures that reached the program, so that their echoes can point back to them.
namespace gpushim::explain {

struct Root {
  trace::Earlier event;
  plan::Diagnosis diagnosis;
  bool expected = false;
};

void remember(const trace::Failure& failure, trace::EventId id);

// A failure in a lower library, while it worked for this call.
std::optional<Root> failure_beneath(const api::Call& call);
std::optional<Root> latest_failure_with(int status);
// A context has ended, so the next fault is a new one.
void forget_kernel_faults();

// To be told of every failure. True for one that only reads back the error that a probe has left in
// the runtime, as a program must to clear it.
bool follow_last_error(api::Function function, int status, bool expected);

}  // namespace gpushim::explain
