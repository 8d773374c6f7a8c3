#pragma once

#include <optional>

#include "api/call.hpp"
#include "plan/ladder.hpp"
#include "real/driver.hpp"

// The one compute capability that a process hears for each GPU. docs/repairs.md gives the rule.
namespace gpushim::driver {

// Unset until the program has asked, or code has been lowered.
std::optional<plan::Told> told(const real::Device& device);
bool any_capability_altered();

// To be called once code has been lowered from this target. False if the program has meanwhile
// been told something else.
bool fix_capability(const real::Device& device, int sm);

// What the program would hear if it asked now.
int survey_loaded_files(const real::Device& device);

std::uint64_t device_get_attribute(api::Call& call);
std::uint64_t device_compute_capability(api::Call& call);
std::uint64_t get_device_properties(api::Call& call);

}  // namespace gpushim::driver
