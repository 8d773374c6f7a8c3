#include "simgpu/blas/library.hpp"

#include <mutex>

#include "base/text.hpp"
#include "simgpu/machine/calls.hpp"
#include "simgpu/machine/status.hpp"
#include "simgpu/machine/status_row.hpp"
#include "simgpu/machine/unsimulated.hpp"

// Major, minor, patch and build. Each release links its own.
extern "C" const int simgpu_cublas_release[4];

namespace simgpu::blas {
namespace {

struct Refusal {
  Status status;
};

constexpr StatusRow kStatusNames[] = {
    {kSuccess, "CUBLAS_STATUS_SUCCESS"},
    {kNotInitialized, "CUBLAS_STATUS_NOT_INITIALIZED"},
    {kInvalidValue, "CUBLAS_STATUS_INVALID_VALUE"},
    {kArchMismatch, "CUBLAS_STATUS_ARCH_MISMATCH"},
    {kExecutionFailed, "CUBLAS_STATUS_EXECUTION_FAILED"},
    {kInternalError, "CUBLAS_STATUS_INTERNAL_ERROR"},
    {kNotSupported, "CUBLAS_STATUS_NOT_SUPPORTED"},
};

constexpr StatusRow kStatusTexts[] = {
    {kSuccess, "success"},
    {kNotInitialized, "the library was not initialized"},
    {kInvalidValue, "an unsupported value or parameter was passed to the function"},
    {kArchMismatch, "the function requires an architectural feature absent from the device"},
    {kExecutionFailed, "the function failed to launch on the GPU"},
    {kInternalError, "an internal operation failed"},
    {kNotSupported, "the requested functionality is not supported"},
};

std::mutex lock;
std::string* notes = nullptr;

Status attempt(const char* name, const std::function<void()>& body) try {
  const auto injected = static_cast<Status>(injected_status(name));
  demand(injected == kSuccess, injected);
  body();
  return kSuccess;
} catch (const Refusal& refusal) {
  return refusal.status;
} catch (const std::exception& error) {
  warn(fmt::format("{} failed inside the simulator: {}", name, error.what()));
  return kInternalError;
}

}  // namespace

void demand(bool condition, Status status) {
  if (!condition) throw Refusal{status};
}

void unsimulated(std::string_view what) {
  say_not_simulated(what);
  throw Refusal{kInternalError};
}

Status call(const char* name, const std::function<void()>& body) {
  const std::lock_guard guard(lock);
  std::string line;
  notes = &line;
  const Status status = attempt(name, body);
  notes = nullptr;
  log_call(name, status, line);
  return status;
}

void note(std::string_view text) { *notes += fmt::format(" {}", text); }

int version() {
  const int* release = simgpu_cublas_release;
  return release[0] * 10000 + release[1] * 100 + release[2];
}

int reported_version() { return major() == 10 ? 10000 + version() % 10000 : version(); }

const char* status_name(Status status) { return text_in(kStatusNames, status, "<unknown>"); }
const char* status_text(Status status) { return text_in(kStatusTexts, status, "<unknown>"); }

void get_property(int property, int* value) {
  demand(property >= 0 && property <= 2);
  given(value) = simgpu_cublas_release[property];
}

}  // namespace simgpu::blas
