#pragma once

#include <map>
#include <string>
#include <vector>

namespace gpushim::command {

struct RunOptions {
  std::map<std::string, std::string> variables;  // settings given as options; empty if not given
  std::vector<std::string> packs;
  std::vector<std::string> donors;
  bool keep_driver = false;
  std::vector<std::string> command;
};

// Returns the command's exit status, as a shell would give it.
int run(const RunOptions& options);

}  // namespace gpushim::command
