#include "explain/over_limit.hpp"

#include <algorithm>

#include "plan/limits.hpp"
#include "plan/wording.hpp"
#include "real/memory.hpp"

namespace gpushim::explain {
namespace {

// The calls that set an attribute of a kernel, and the argument that names it. Its value is next.
constexpr auto kAttributeSetters = std::to_array<std::pair<std::string_view, int>>({
    {"cuFuncSetAttribute", 1},
    {"cuKernelSetAttribute", 0},
    {"cudaFuncSetAttribute", 1},
    {"cudaKernelSetAttributeForDevice", 1},
});

std::uint64_t of_gpu(const real::Device& gpu, CUdevice_attribute attribute) {
  int value = 0;
  return real::driver("cuDeviceGetAttribute", &value, attribute, gpu.ordinal) == 0 ? value : 0;
}

plan::Limits limits_of(const trace::Subject& subject, const void* kernel,
                       const modules::HandleInfo* known) {
  if (!subject.device) return {subject.kernel};
  const real::Device& gpu = *subject.device;
  const auto of_kernel = [&](CUfunction_attribute attribute) -> std::uint64_t {
    int value = 0;
    if (kernel == nullptr) return 0;
    const int status =
        known->is_library_kernel()
            ? real::driver("cuKernelGetAttribute", &value, attribute, kernel, gpu.ordinal)
            : real::driver("cuFuncGetAttribute", &value, attribute, kernel);
    return status == 0 ? value : 0;
  };
  return {subject.kernel,
          gpu.name,
          gpu.sm,
          std::max(of_gpu(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                   of_gpu(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)),
          of_gpu(gpu, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
          of_kernel(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES),
          of_kernel(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES),
          of_kernel(CU_FUNC_ATTRIBUTE_NUM_REGS),
          of_kernel(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)};
}

std::uint64_t resident_blocks(const trace::Subject& subject, const void* kernel) {
  const auto& block = subject.launch->block;
  int each = 0;
  real::driver("cuOccupancyMaxActiveBlocksPerMultiprocessor", &each, kernel,
               static_cast<int>(block[0] * block[1] * block[2]), subject.launch->shared_bytes);
  return each * of_gpu(*subject.device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

plan::Sides cluster_of(const api::Call& call) {
  constexpr unsigned kMostAttributes = 32;  // there are fewer kinds
  const auto config = call.function().plain_name() == "cuLaunchKernelEx"
                          ? real::peek<CUlaunchConfig>(call.get<const void*>(0))
                          : std::nullopt;
  for (unsigned i = 0; config && i < std::min(config->numAttrs, kMostAttributes); ++i) {
    const auto one = real::peek<CUlaunchAttribute>(config->attrs + i);
    if (one && one->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      return {one->value.clusterDim.x, one->value.clusterDim.y, one->value.clusterDim.z};
  }
  return {1, 1, 1};
}

// An allocation's size is the product of its arguments with these names.
std::optional<std::uint64_t> bytes_asked(const trace::Failure& failure) {
  constexpr auto kFactors = std::to_array<std::string_view>(
      {"bytesize", "size", "WidthInBytes", "Height", "width", "height"});
  constexpr auto kAllocators =
      std::to_array<std::string_view>({"cuMemAlloc", "cuMemCreate", "cuMemHost", "cudaMalloc",
                                       "cudaHostAlloc", "cudaHostRegister"});
  const std::string_view name = failure.function.name();
  // An array's sides count elements.
  if (name.ends_with("Array") ||
      std::ranges::none_of(kAllocators, [&](auto start) { return name.starts_with(start); }))
    return std::nullopt;
  std::optional<std::uint64_t> bytes;
  for (const trace::Argument& argument : failure.arguments) {
    const auto* factor = std::get_if<std::uint64_t>(&argument.value);
    if (factor == nullptr || std::ranges::count(kFactors, argument.name) == 0) continue;
    std::uint64_t product = 0;
    bytes = __builtin_mul_overflow(bytes.value_or(1), *factor, &product) ? UINT64_MAX : product;
  }
  return bytes;
}

}  // namespace

std::optional<plan::Diagnosis> over_limit(const api::Call& call, int status,
                                          const trace::Subject& subject, const void* kernel,
                                          const modules::HandleInfo* known) {
  if (!plan::may_be_over_a_limit(status)) return std::nullopt;
  if (const auto& launch = subject.launch) {
    const real::LoadingScope scope;
    plan::Limits limits = limits_of(subject, kernel, known);
    if (status == CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE && limits.threads != 0)
      limits.resident_blocks = resident_blocks(subject, kernel);
    return plan::explain_launch(
        status, {launch->grid, launch->block, launch->shared_bytes, cluster_of(call)}, limits);
  }
  for (const auto& [name, slot] : kAttributeSetters) {
    if (name != call.function().name() ||
        call.get<int>(slot) != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        call.get<int>(slot + 1) < 0)
      continue;
    const real::LoadingScope scope;
    return plan::explain_shared_limit(call.get<int>(slot + 1), limits_of(subject, kernel, known));
  }
  return std::nullopt;
}

plan::Diagnosis with_sizes(const trace::Failure& failure) {
  const std::string_view name = failure.function.name();
  const api::Library library = failure.function.library();
  plan::Shortage shortage{bytes_asked(failure), name.find("Host") != name.npos};
  if (const auto& gpu = failure.subject.device;
      gpu && library != api::Library::kNvrtc && library != api::Library::kNvvm) {
    const real::LoadingScope scope;
    shortage.gpu = plan::gpu_words(gpu->name, gpu->sm);
    if (real::driver("cuMemGetInfo_v2", &shortage.free, &shortage.total) != 0) shortage.total = 0;
  }
  return plan::explain_shortage(failure.diagnosis, shortage);
}

}  // namespace gpushim::explain
