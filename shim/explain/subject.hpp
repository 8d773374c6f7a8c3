#pragma once

#include "launch/site.hpp"
#include "modules/registry.hpp"

namespace gpushim::explain {

// Adds the module, kernel and launch that a call's arguments refer to. Returns the diagnosis, if
// they explain the status better than its number does.
std::optional<plan::Diagnosis> identify_subject(const api::Call& call, int status,
                                                trace::Subject& subject);

}  // namespace gpushim::explain
