#pragma once

#include <string>
#include <vector>

namespace gpushim::command {

struct SelftestOptions {
  std::vector<std::string> names;
  bool all = false;
  bool markdown = false;
  bool json = false;
  std::string orders;  // of a worker
};

int selftest(const SelftestOptions& options);

}  // namespace gpushim::command
