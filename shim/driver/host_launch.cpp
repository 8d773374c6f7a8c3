#include "driver/host_launch.hpp"

#include <gpushim/host.h>

#include "driver/parameters.hpp"
#include "pack/host.hpp"

namespace gpushim::driver {
namespace {

// A null stream means another one to a _ptsz entry point, and perhaps to the fallback's own calls.
CUstream stream_of(const api::Call& call, const LaunchSite& site) {
  if (site.stream != nullptr) return site.stream;
  const bool per_thread = std::string_view(call.function().name()).ends_with("_ptsz");
  return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

// The addresses of arguments that the program passed packed. Unset if they cannot be found.
std::optional<std::vector<void*>> unpacked(const HostFallback& fallback, void** extra) {
  const char* buffer = packed_buffer(extra);
  if (!fallback.signature || buffer == nullptr) return std::nullopt;
  std::vector<void*> arguments;
  for (const image::Parameter& parameter : *fallback.signature)
    arguments.push_back(const_cast<char*>(buffer) + parameter.offset);
  return arguments;
}

HostOutcome call_fallback(const HostFallback& fallback, const LaunchSite& site, CUstream stream,
                          void* const* arguments) {
  const auto& [grid, block, shared_bytes, decoded] = site.launch;
  const gpushim_launch launch{fallback.kernel.c_str(),
                              {grid[0], grid[1], grid[2]},
                              {block[0], block[1], block[2]},
                              static_cast<unsigned>(shared_bytes),
                              stream,
                              arguments,
                              fallback.signature ? fallback.sizes.data() : nullptr,
                              fallback.sizes.size()};
  const int status = fallback.function(&launch);
  return {status, status != 0 ? "its host fallback returned an error" : nullptr};
}

}  // namespace

Result<std::shared_ptr<const HostFallback>> load_fallback(
    const std::string& kernel, const pack::Replacement& replacement,
    std::optional<image::Signature> signature) {
  const auto address = pack::load_symbol(replacement.entry->path, replacement.entry->symbol);
  if (!address) return address.error();
  HostFallback made{kernel, reinterpret_cast<decltype(made.function)>(*address),
                    (replacement.host_flags & GPUSHIM_HOST_CAPTURABLE) != 0, std::move(signature)};
  for (const image::Parameter& parameter : made.signature.value_or(image::Signature()))
    made.sizes.push_back(parameter.size);
  made.is_capturing =
      reinterpret_cast<decltype(made.is_capturing)>(real::driver_symbol("cuStreamIsCapturing"));
  made.synchronize =
      reinterpret_cast<decltype(made.synchronize)>(real::driver_symbol("cuStreamSynchronize"));
  if (made.is_capturing == nullptr || made.synchronize == nullptr)
    return Error{"the driver cannot tell whether a stream is being captured"};
  return std::make_shared<const HostFallback>(std::move(made));
}

HostOutcome run_fallback(const HostFallback& fallback, const api::Call& call,
                         const LaunchSite& site) {
  for (std::size_t side = 0; side < site.launch.grid.size(); ++side) {
    if (site.launch.grid[side] == 0 || site.launch.block[side] == 0)
      return {CUDA_ERROR_INVALID_VALUE};
  }
  CUstream stream = stream_of(call, site);
  if (!fallback.capturable) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (const int status = fallback.is_capturing(stream, &capture); status != 0) return {status};
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
      return {0, "its host fallback does not declare that it can be captured into a graph"};
    if (const int status = fallback.synchronize(stream); status != 0) return {status};
  }
  if (site.parameters != nullptr || (site.extra == nullptr && fallback.sizes.empty()))
    return call_fallback(fallback, site, stream, site.parameters);
  if (site.extra == nullptr) return {CUDA_ERROR_INVALID_VALUE};
  const auto arguments = unpacked(fallback, site.extra);
  if (!arguments) return {0, "its arguments are packed, and their layout is not known"};
  return call_fallback(fallback, site, stream, arguments->data());
}

}  // namespace gpushim::driver
