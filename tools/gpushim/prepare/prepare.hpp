#pragma once

#include <string>
#include <vector>

namespace gpushim::command {

struct PrepareOptions {
  std::vector<std::string> paths;
  std::vector<std::string> gpus;
  std::vector<std::string> drivers;
  std::string python;
  std::string cache;  // empty for the one that the shim would use
  unsigned jobs = 0;  // 0 for one a processor
  bool json = false;
};

int prepare(const PrepareOptions& options);

}  // namespace gpushim::command
