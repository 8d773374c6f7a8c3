#pragma once

#include "common/device_code.hpp"
#include "plan/module_plan.hpp"
#include "prepare/requests.hpp"
#include "toolchain/system_tools.hpp"

// Makes the translations that the shim would make, with no driver to try them on.
namespace gpushim::command {

// One module on one kind of machine.
struct Job {
  plan::Plan plan;
  plan::Target target;
  const Request* request = nullptr;
  bool relocatable = false;
};

struct Prepared {
  std::size_t kernels = 0;  // that are now in the cache
  std::size_t already_cached = 0;
  std::size_t modules_without_need = 0;  // they run as they are, or with a new header
  std::size_t modules_without_repair = 0;
  std::vector<ptx::Outcome> refused;
  std::string not_repaired;  // why one of those without a repair has none, if it might have
  std::set<std::string> errors;
  std::set<std::string> names;  // of the wanted kernels and variables that were found
  std::vector<cache::Digest> keys;

  void add(Prepared other);
};

// `request` must outlive them.
std::vector<Job> jobs_for(const std::string& path, const DeviceCode& code, plan::Target target,
                          const Request& request, const toolchain::Places& places);

using AfterPart = std::function<void(std::size_t parts_left, bool was_cached)>;

Prepared run_job(const Job& job, const toolchain::Places& places, const AfterPart& after_part);

}  // namespace gpushim::command
