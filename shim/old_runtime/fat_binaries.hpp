#pragma once

#include <span>

#include "api/call.hpp"
#include "image/fatbin.hpp"

// Judges the fat binaries that a runtime before CUDA 12 is about to load, and replaces those that
// can be repaired.
namespace gpushim::old_runtime {

enum class Runtime { kStatic, kShared };

// Does nothing unless the program has started the driver.
void repair_old_code(const api::Call& call, std::span<const image::Wrapper* const> wrappers,
                     Runtime runtime);

}  // namespace gpushim::old_runtime
