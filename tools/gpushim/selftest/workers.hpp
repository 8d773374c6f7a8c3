#pragma once

#include "base/result.hpp"
#include "checks/check.hpp"

// Checks run in other processes. A kernel's fault or hang ends CUDA for its own, so a new one goes
// on.
namespace gpushim::command {

// The command starts itself with this, to run checks where a fault does no harm.
inline constexpr const char* kWorkerOption = "--worker";

struct Order {
  std::size_t check = 0;  // its place in checks::all_checks()
  bool is_thorough = false;
};

struct CheckResult {
  std::string check;
  checks::Finding finding;
};

// Appends to `results`. An error means that the rest could not be run, through no check's fault.
std::optional<Error> run_in_workers(const checks::Checks& all, const std::vector<Order>& orders,
                                    const checks::Machine& machine,
                                    std::vector<CheckResult>& results);

// Whether a new process can start this cuBLAS.
bool worker_starts_cublas(const std::string& path);

// The worker's side.
int obey(const std::string& orders);

}  // namespace gpushim::command
