#pragma once

#include <string>

namespace gpushim::command {

struct LowerOptions {
  std::string input;
  std::string output;  // "-" for standard output
  std::string gpu;
  std::string driver;
  std::string kernel;  // empty for all
  bool json = false;
};

int lower(const LowerOptions& options);

}  // namespace gpushim::command
