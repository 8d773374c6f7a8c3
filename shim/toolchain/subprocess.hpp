#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/descriptor.hpp"
#include "base/result.hpp"

namespace gpushim::toolchain {

// The paths by which a subprocess reads its input and writes its product. They name files in
// memory, which no other user can see, which need no writable folder and which no kill leaves
// behind.
inline constexpr const char* kInputPath = "/proc/self/fd/0";
inline constexpr const char* kProductPath = "/proc/self/fd/3";
inline constexpr int kProduct = 3;
inline constexpr std::size_t kLongestLog = 16 << 20;

struct Finished {
  // "ended with status 1"; empty if it did not fail, or if the program reaped it first.
  std::string failure;
  std::string log;  // standard output and error
  std::string product;
  bool crashed = false;
};

// An empty file in memory, or a closed descriptor.
Descriptor memory_file();

// command[0], a path, running with no shell and nothing preloaded. It is killed if it is dropped.
class Subprocess {
 public:
  static Result<Subprocess> start(const std::vector<std::string>& command, int input);
  Subprocess(Subprocess&& other) noexcept;
  ~Subprocess();

  bool has_ended();
  // It is killed after `patience`. Errors call it `name`, or by its path.
  Result<Finished> finish(std::chrono::milliseconds patience, std::string_view name = {},
                          std::size_t longest_log = kLongestLog);

 private:
  Subprocess() = default;
  void stop();

  std::string path_;
  Descriptor log_;
  Descriptor product_;
  pid_t running_ = 0;
  int status_ = 0;
};

// From its start to its finish.
Result<Finished> run_subprocess(const std::vector<std::string>& command, std::string_view input,
                                std::chrono::milliseconds patience, std::string_view name = {},
                                std::size_t longest_log = kLongestLog);

}  // namespace gpushim::toolchain
