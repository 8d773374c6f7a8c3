#pragma once

#include <cuda.h>

#include <string>
#include <vector>

namespace gpushim::modules {

// A copy of the compiler options that a program passed with its code.
class JitOptions {
 public:
  JitOptions() = default;
  // Reads them before the driver writes its results over them.
  JitOptions(const CUjit_option* names, void** values, unsigned count);

  // Null if the program gave none.
  char* programs_error_log() const;
  // 0 if the program named none.
  int target_sm() const;
  // Those that change what the code does, for a ptxas that compiles in the driver's place.
  std::vector<std::string> for_ptxas() const;
  // Drops those that point into the program's memory, which is good for its own call only.
  void detach();
  // After a repair, leaves the program's outputs as a successful call would have.
  void report_success(const std::vector<void*>& results) const;

  // The arguments for one call that the shim makes. The error log is the shim's own.
  struct Arguments {
    std::vector<CUjit_option> names;
    std::vector<void*> values;
    std::vector<char> log;

    unsigned count() const { return static_cast<unsigned>(names.size()); }
    std::string error_log() const;
  };
  Arguments arguments() const;

 private:
  void* value_of(CUjit_option name) const;

  std::vector<CUjit_option> names_;
  std::vector<void*> values_;
  void** programs_values_ = nullptr;
};

}  // namespace gpushim::modules
