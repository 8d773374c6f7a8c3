#include <cstring>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/module.hpp"
#include "simgpu/driver/stream.hpp"

namespace simgpu {
namespace {

using Request = CUDA_KERNEL_NODE_PARAMS_v1;

// In the order of interp::Fault::Kind.
constexpr CUresult kFaultStatuses[] = {CUDA_ERROR_ILLEGAL_ADDRESS,
                                       CUDA_ERROR_MISALIGNED_ADDRESS,
                                       CUDA_ERROR_ILLEGAL_INSTRUCTION,
                                       CUDA_ERROR_LAUNCH_FAILED,
                                       CUDA_ERROR_ASSERT,
                                       CUDA_ERROR_LAUNCH_TIMEOUT};

int threads_of(const KernelLaunch& launch) {
  return launch.block[0] * launch.block[1] * launch.block[2];
}

void check_geometry(const KernelLaunch& launch, const Function& function) {
  const KernelFacts& facts = function.facts();
  for (int axis = 0; axis < 3; ++axis) {
    require(launch.grid[axis] >= 1 && launch.grid[axis] <= kMaxGrid[axis]);
    require(launch.block[axis] >= 1 && launch.block[axis] <= kMaxBlock[axis]);
    require(facts.required_block[axis] == 0 || facts.required_block[axis] == launch.block[axis]);
  }
  const int threads = threads_of(launch);
  require(threads <= kMaxThreadsPerBlock);
  require(facts.max_threads == 0 || threads <= static_cast<int>(facts.max_threads));
  // ptxas keeps a kernel within the block that it declares, and within 256 registers a thread.
  const bool surely_fits = facts.max_threads != 0 || facts.required_block[0] != 0 ||
                           threads * 256 <= function.module().context().gpu().registers_per_block();
  require(surely_fits || threads <= attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
          CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  const unsigned most = attribute_of(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  require(launch.shared_bytes <= most);
}

void copy_buffer(void** extra, std::vector<std::byte>& packed) {
  const void* buffer = nullptr;
  const std::size_t* size = nullptr;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = static_cast<std::size_t*>(extra[1]);
  }
  if (packed.empty()) return;
  require(buffer != nullptr && at(size) >= packed.size());
  std::memcpy(packed.data(), buffer, packed.size());
}

std::vector<std::byte> pack_parameters(const KernelFacts& facts, const Request& request) {
  std::size_t size = 0;
  for (const auto& parameter : facts.parameters) {
    size = std::max(size, parameter.offset + parameter.size);
  }
  std::vector<std::byte> packed(size);
  if (request.extra != nullptr) {
    require(request.kernelParams == nullptr);
    copy_buffer(request.extra, packed);
    return packed;
  }
  for (std::size_t i = 0; i < facts.parameters.size(); ++i) {
    require(request.kernelParams != nullptr && request.kernelParams[i] != nullptr);
    std::memcpy(packed.data() + facts.parameters[i].offset, request.kernelParams[i],
                facts.parameters[i].size);
  }
  return packed;
}

void check_cooperative(const KernelLaunch& launch, const Gpu& gpu) {
  require(gpu.sm >= 60, CUDA_ERROR_NOT_SUPPORTED);
  const std::uint64_t resident =
      resident_blocks(get<Function>(launch.function), threads_of(launch), launch.shared_bytes);
  require(std::uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2] <=
              resident * gpu.multiprocessors,
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
}

// The attributes not named here affect only scheduling.
void apply_attribute(const CUlaunchAttribute& attribute, KernelLaunch& launch, const Gpu& gpu) {
  const CUlaunchAttributeValue& value = attribute.value;
  if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && value.cooperative != 0) {
    check_cooperative(launch, gpu);
    launch.cooperative = true;
  } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
    const auto [x, y, z] = value.clusterDim;
    if (x * y * z > 1) not_simulated("A cluster");
  } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
    not_simulated("A programmatic event");
  }
}

void start(const Request& request, CUstream handle, std::span<const CUlaunchAttribute> attributes) {
  require_initialized();
  note(fmt::format("kernel={}", kernel_name(request.func)));
  std::vector<std::string> ids;
  for (const auto& attribute : attributes)
    ids.push_back(fmt::to_string(static_cast<int>(attribute.id)));
  if (!ids.empty()) note(fmt::format("attributes={}", gpushim::join(ids, ",")));

  Stream& stream = stream_of(handle);
  KernelLaunch launch = prepare_launch(stream.context(), request);
  require(&get<Function>(launch.function).module().context() == &stream.context(),
          CUDA_ERROR_INVALID_HANDLE);
  for (const auto& attribute : attributes)
    apply_attribute(attribute, launch, stream.context().gpu());
  submit(stream, std::move(launch));
}

void launch_kernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   CUstream stream, void** parameters, void** extra) {
  start({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters,
         extra},
        stream, {});
}

void launch_cooperative(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters) {
  CUlaunchAttribute cooperative{CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
  cooperative.value.cooperative = 1;
  start({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, parameters},
        stream, {&cooperative, 1});
}

void launch_configured(const CUlaunchConfig* config, CUfunction function, void** parameters,
                       void** extra) {
  require(at(config).attrs != nullptr || config->numAttrs == 0);
  start({function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
         config->blockDimY, config->blockDimZ, config->sharedMemBytes, parameters, extra},
        config->hStream, {config->attrs, config->numAttrs});
}

}  // namespace

KernelLaunch prepare_launch(Context& context, const Request& request) {
  const Function& function = function_of(request.func, context);
  KernelLaunch launch{function.handle,
                      function.handle == request.func ? nullptr : request.func,
                      {request.gridDimX, request.gridDimY, request.gridDimZ},
                      {request.blockDimX, request.blockDimY, request.blockDimZ},
                      request.sharedMemBytes};
  check_geometry(launch, function);
  launch.parameters = pack_parameters(function.facts(), request);
  return launch;
}

void perform(const KernelLaunch& launch) {
  const auto& function = get<Function>(launch.function);
  interp::Program* program = function.module().code().program();
  if (program == nullptr) {
    not_simulated(fmt::format("Running the machine code of {} without --cubin-ptx", function.name));
  }
  const auto fault = program->run(
      function.facts().index, {launch.grid, launch.block, launch.shared_bytes, launch.parameters});
  if (!fault) return;
  // As on a GPU, the launch itself succeeds and every later call fails.
  warn(fault->message);
  function.module().context().sticky_error = kFaultStatuses[static_cast<int>(fault->kind)];
}

SIMGPU_ENTRIES(cuLaunchKernel, _ptsz, 4000, launch_kernel);
SIMGPU_ENTRIES(cuLaunchKernelEx, _ptsz, 11060, launch_configured);
SIMGPU_ENTRIES(cuLaunchCooperativeKernel, _ptsz, 9000, launch_cooperative);

}  // namespace simgpu
