#pragma once

#include "api/functions.hpp"
#include "plan/names.hpp"
#include "trace/log.hpp"

// Failures that are counted and not written. worth_recording() chooses them.
namespace gpushim::trace {

Omission omission_of(std::string_view api, const std::string& status_text, bool expected);

// Those that repeat this one will be put down to the same cause.
void note_cause(api::Function function, int status, plan::Cause cause);

}  // namespace gpushim::trace
