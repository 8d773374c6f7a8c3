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
  std::vector<std::string> problems;
};

// Each word is a trace, a folder of traces, a file with device code, or else what `inspect` takes:
// another folder, or a package. With none it is the Python environment. The GPUs and drivers that
// are given stand in place of a trace's, or this machine's.
Result<Requests> requests_of(const std::vector<std::string>& words, const std::string& python,
                             const std::vector<std::string>& gpu_names,
                             const std::vector<std::string>& driver_names);

}  // namespace gpushim::command
