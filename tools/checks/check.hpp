#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "checks/endings.hpp"
#include "real/driver.hpp"

// What `gpushim selftest` tries on the GPU. docs/internals/selftest.md describes the checks.
namespace gpushim::checks {

// As the command found it. A process under the shim must not ask, or it would fix the answer.
struct Machine {
  real::Device gpu;
  Version driver;
  std::string cublas;                  // the path of one that starts here, or empty
  std::vector<std::string> libraries;  // where to look first for nvdisasm

  bool is_simulated() const { return gpu.name.ends_with("(simulated)"); }
};

// Of one attempt.
struct Finding {
  // kFailed is an error, a crash or a hang. kWrong is a wrong result that came with no error.
  enum class Verdict { kStarted, kPassed, kSkipped, kFailed, kWrong };

  std::string family;
  std::string name;
  Verdict verdict = Verdict::kStarted;
  std::string detail;
  double milliseconds = 0;  // of a timing
  bool is_native = false;   // the timing is that to compare a repair's with

  bool is_failure() const { return verdict >= Verdict::kFailed; }
};

// A kernel's fault has ended CUDA for this process. The attempt has been reported.
struct ContextLost {};

// One run of a check.
struct Trial {
  const Machine& machine;
  bool is_thorough = false;
  std::function<void(const Finding&)> report;

  // Reports the start, so that a crash can be put down to it, and then the end. `work` may add a
  // detail or a time.
  void attempt(std::string_view family, std::string name,
               const std::function<void(Finding&)>& work) const;
};

// The process that a check needs. Neighbours that need the same share one.
struct Process {
  bool has_shim = false;
  std::map<std::string, std::string> variables;

  bool operator==(const Process&) const = default;
};

struct Check {
  std::string_view family;  // that it is there for. Its findings may belong to others
  std::string name;
  std::function<void(const Trial&)> run;
  Process process;
  bool is_sampled = true;  // it runs without --all
  bool needs_cublas = false;
};
using Checks = std::vector<Check>;

// A check that is one attempt.
Check simple_check(std::string_view family, std::string name,
                   std::function<void(const Machine&, Finding&)> work, Process process = {});

// Throws WrongResult unless they are equal.
void expect_result(std::string_view what, long long found, long long wanted);

// Each in the file of its name. The lists are the same on every machine.
Checks instruction_checks();
Checks lifting_checks();
Checks loading_checks();
Checks gemm_checks();
Checks assumption_checks();
Checks speed_checks();
Checks all_checks();

// Whether this cuBLAS starts on the GPU. It stays loaded.
bool cublas_starts(const std::string& path);

}  // namespace gpushim::checks
