#pragma once

#include <cuda.h>

#include <functional>
#include <span>
#include <string>

#include "cases/matrix_cases.hpp"
#include "checks/endings.hpp"

// The driver as a program reaches it, and so through the shim if that is loaded.
namespace gpushim::checks {

// Throws Skipped if the driver is too old to have it.
void* driver_function(const char* name);

// By the exact exported name, with arguments of the exact sizes.
template <typename... Arguments>
int status_of(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(driver_function(name))(arguments...);
}

struct DriverError : std::runtime_error {
  using runtime_error::runtime_error;
};

// Throws Skipped for a status that says nothing of gpushim, such as a GPU that is full, and
// DriverError for any other but 0.
void require_success(const char* name, int status, std::string_view log = {});

template <typename... Arguments>
void call(const char* name, Arguments... arguments) {
  require_success(name, status_of(name, arguments...));
}

// For a function whose first argument receives its result.
template <typename T = void*, typename... Arguments>
T made_by(const char* name, Arguments... arguments) {
  T result{};
  call(name, &result, arguments...);
  return result;
}

// Makes the first GPU's context current.
void start_gpu();

// A handle, and the function that frees it.
class Owned {
 public:
  Owned(void* handle, const char* free) : handle_(handle), free_(driver_function(free)) {}
  ~Owned() { reinterpret_cast<int (*)(void*)>(free_)(handle_); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;

  void* operator*() const { return handle_; }

 private:
  void* handle_;
  void* free_;
};

class Buffer : public Owned {
 public:
  explicit Buffer(std::size_t size, unsigned char fill = 0);
  explicit Buffer(std::span<const std::uint8_t> content);

  matrix_cases::Bytes content() const;

 private:
  std::size_t size_;
};

// An error has the compiler's words.
Owned load_module(const void* image);
void* kernel_in(const Owned& module, const char* name = "run");
void launch(void* kernel, unsigned blocks, unsigned threads,
            std::initializer_list<const void*> arguments, void* stream = nullptr,
            unsigned shared_bytes = 0);

// The output of `image`, which is the case's own PTX or is made from it.
matrix_cases::Bytes output_of(const matrix_cases::Case& c, const void* image);
// Throws WrongResult if the case's model rejects that.
void expect_right(const matrix_cases::Case& c, const void* image);

// The cubin that the driver's linker makes of the inputs that `add` gives it.
struct LinkOptions {
  int sm = 0;  // another GPU's
  bool line_info = false;
};
std::string linked(const std::function<void(void* state)>& add, LinkOptions options = {});
// The driver's own machine code for another GPU. Throws Skipped if it cannot make that.
std::string machine_code_for(const std::string& ptx, LinkOptions options);

// Captures what `work` puts on its stream, and runs that as a graph.
void run_as_graph(const std::function<void(void* stream)>& work);

// The least of several runs of what `work` puts on the default stream, after one to warm up.
double milliseconds_of(const std::function<void()>& work);

}  // namespace gpushim::checks
