#include "driver/host_launch.hpp"

#include <algorithm>

#include <gpushim/host.h>

#include "driver/parameters.hpp"
#include "pack/host.hpp"

namespace gpushim::driver {
namespace {

// A null stream means another one to a _ptsz entry point, and perhaps to the fallback's own calls.
CUstream stream_of(const api::Call& call, const LaunchCall& kind) {
  if (CUstream stream = stream_of_direct_launch(call, kind)) return stream;
  const bool per_thread = call.function().name()[kind.name.size()] != '\0';
  return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

HostOutcome call_fallback(const HostFallback& fallback, const gpushim_launch& launch) {
  const int status = fallback.function(&launch);
  return {status, status != 0 ? "its host fallback returned an error" : nullptr};
}

[[gnu::noinline]] HostOutcome call_with_packed(const HostFallback& fallback, gpushim_launch launch,
                                               void** extra) {
  const char* buffer = packed_buffer(extra);
  if (buffer == nullptr) return {CUDA_ERROR_INVALID_VALUE};
  if (!fallback.signature) return {0, "its arguments are packed, and their layout is not known"};
  std::vector<void*> arguments;
  arguments.reserve(launch.count);
  for (const image::Parameter& parameter : *fallback.signature)
    arguments.push_back(const_cast<char*>(buffer) + parameter.offset);
  launch.arguments = arguments.data();
  return call_fallback(fallback, launch);
}

// Other streams would wait for such an event in vain. The second is newer than some toolkits.
bool records_event(const CUlaunchConfig& config) {
  constexpr int kCompletionEvent = 12;
  const std::span attributes(config.attrs, config.attrs != nullptr ? config.numAttrs : 0);
  return std::ranges::any_of(attributes, [](const CUlaunchAttribute& attribute) {
    const int id = attribute.id;
    return id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT || id == kCompletionEvent;
  });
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
                         const LaunchCall& kind) {
  const auto size = [&](int number) { return size_of_direct_launch(call, kind, number); };
  const gpushim_launch launch{fallback.kernel.c_str(),
                              {size(0), size(1), size(2)},
                              {size(3), size(4), size(5)},
                              size(6),
                              stream_of(call, kind),
                              parameters_of_direct_launch(call, kind),
                              fallback.signature ? fallback.sizes.data() : nullptr,
                              fallback.sizes.size()};
  for (int side = 0; side < 3; ++side) {
    if (launch.grid[side] == 0 || launch.block[side] == 0) return {CUDA_ERROR_INVALID_VALUE};
  }
  if (kind.shape == Shape::kConfig && records_event(*call.get<const CUlaunchConfig*>(0)))
    return {0, "a host fallback cannot record a launch's event"};
  if (!fallback.capturable) {
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    if (const int status = fallback.is_capturing(launch.stream, &capture); status != 0)
      return {status};
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE)
      return {0, "its host fallback does not declare that it can be captured into a graph"};
    if (const int status = fallback.synchronize(launch.stream); status != 0) return {status};
  }
  void** extra = extra_of_direct_launch(call, kind);
  if (launch.arguments != nullptr || (extra == nullptr && launch.count == 0))
    return call_fallback(fallback, launch);
  return call_with_packed(fallback, launch, extra);
}

}  // namespace gpushim::driver
