#pragma once

#include <optional>

#include "trace/events.hpp"

// Failures that reached the program, so that their echoes can point back to them.
namespace gpushim::driver {

struct Root {
  trace::Earlier event;
  plan::Diagnosis diagnosis;
};

void remember(const trace::Failure& failure, trace::EventId id);

// A failure in a lower library, while it worked for this call.
std::optional<Root> failure_beneath(const api::Call& call);
std::optional<Root> latest_failure_with(int status);

}  // namespace gpushim::driver
