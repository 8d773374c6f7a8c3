#pragma once

#include <stdexcept>

namespace gpushim::checks {

// These end an attempt. Any other exception makes it fail.
struct Skipped : std::runtime_error {
  using runtime_error::runtime_error;
};
struct WrongResult : std::runtime_error {
  using runtime_error::runtime_error;
};

}  // namespace gpushim::checks
