#pragma once

#include "capability/groups.hpp"
#include "modules/registry.hpp"

// Code that was in use before its group asked for the compute capability may not be what a GPU of
// that capability would run.
namespace gpushim::modules {

// Whether this answer would leave some of the group's code so.
bool would_outdate_code(const capability::Group& group, const real::Device& device,
                        plan::ReportedSm answer);

// Makes the launches of such code fail from now on.
void stop_outdated_code(const real::Device& device);
void stop_if_outdated(LoadedModule& module, const real::Device& device);

}  // namespace gpushim::modules
