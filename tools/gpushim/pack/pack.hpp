#pragma once

#include <string>

namespace gpushim::command {

struct PackOptions {
  std::string pack;  // a pack's folder, or a donor
  std::string against;
  std::string gpu;
  std::string driver;
  bool json = false;
};

// `gpushim pack check`: which of a binary's kernels a pack or donor would replace, and which not.
int pack_check(const PackOptions& options);

}  // namespace gpushim::command
