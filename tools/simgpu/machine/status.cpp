#include "simgpu/machine/status.hpp"

#include <cstdio>

#include "base/text.hpp"
#include "simgpu/machine/status_row.hpp"
#include "simgpu/machine/unsimulated.hpp"

namespace simgpu {
namespace {

constexpr StatusRow kNames[] = {
#include "driver_statuses.inc"
};

// Programs print these and users search for them, so the common ones read as the real driver's.
constexpr StatusRow kTexts[] = {
    {0, "no error"},
    {1, "invalid argument"},
    {2, "out of memory"},
    {3, "initialization error"},
    {100, "no CUDA-capable device is detected"},
    {101, "invalid device ordinal"},
    {200, "device kernel image is invalid"},
    {201, "invalid device context"},
    {209, "no kernel image is available for execution on the device"},
    {218, "a PTX JIT compilation failed"},
    {222, "the provided PTX was compiled with an unsupported toolchain."},
    {301, "file not found"},
    {400, "invalid resource handle"},
    {500, "named symbol not found"},
    {700, "an illegal memory access was encountered"},
    {701, "too many resources requested for launch"},
    {710, "device-side assert triggered"},
    {715, "an illegal instruction was encountered"},
    {716, "misaligned address"},
    {719, "unspecified launch failure"},
    {801, "operation not supported"},
    {900, "operation not permitted when stream is capturing"},
    {999, "unknown error"},
};

}  // namespace

void fail(CUresult status, std::string log) { throw Failure{status, std::move(log)}; }

void warn(std::string_view message) {
  std::fputs(fmt::format("simgpu: {}\n", message).c_str(), stderr);
}

void not_simulated(std::string_view what) {
  say_not_simulated(what);
  fail(CUDA_ERROR_NOT_SUPPORTED);
}

const char* status_name(int status) { return text_in(kNames, status); }
const char* status_text(int status) { return text_in(kTexts, status, status_name(status)); }

std::optional<int> status_named(std::string_view name) {
  for (const StatusRow& row : kNames) {
    if (row.text == name) return row.status;
  }
  return std::nullopt;
}

}  // namespace simgpu
