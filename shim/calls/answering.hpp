#pragma once

#include <string>

#include "api/call.hpp"
#include "real/driver.hpp"

namespace gpushim::calls {

// The compute capability for a file that asks now. The first answer is its whole group's for good.
int answer_for(const api::Call& call, const std::string& file, const real::Device& device,
               Version driver);

}  // namespace gpushim::calls
