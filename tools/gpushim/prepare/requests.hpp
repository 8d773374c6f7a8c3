#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "plan/methods/translator.hpp"

// What `gpushim prepare` is asked for.
namespace gpushim::command {

// What is wanted of one file on one kind of machine.
struct Request {
  bool every_kernel = false;
  // Otherwise these, and the modules that are repaired whole: a trace does not tell those apart.
  std::set<std::string> kernels;
  // Only a driver can tell these, so only a trace does.
  std::set<std::string> compiled;  // kernels; "" for whole modules
  bool too_old = false;
  bool linked = false;
  bool siblings = false;  // a trace has used one, or GPUSHIM_REPAIR is all
};

struct Requests {
  std::map<std::string, std::map<plan::Target, Request>> by_file;
  std::set<std::string> made_in_memory;  // the files that loaded such modules
};

// Each path is a trace, a folder of traces or a file with device code. Where `gpus` or `drivers`
// are given, they stand in place of a trace's.
Result<Requests> requests_of(const std::vector<std::string>& paths, const std::vector<int>& gpus,
                             const std::vector<Version>& drivers);

}  // namespace gpushim::command
