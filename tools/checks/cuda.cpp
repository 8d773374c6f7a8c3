#include "checks/cuda.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <limits>

#include "api/functions.hpp"
#include "base/text.hpp"

namespace gpushim::checks {
namespace {

// The arrays of JIT options that ask for the compiler's errors.
struct LoggingOptions {
  std::array<char, 1024> log{};
  std::vector<CUjit_option> names = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::vector<void*> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};

  void add(CUjit_option name, std::uintptr_t value) {
    names.push_back(name);
    values.push_back(reinterpret_cast<void*>(value));
  }
  unsigned count() const { return names.size(); }
};

}  // namespace

void* driver_function(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const found = library != nullptr ? dlsym(library, name) : nullptr;
  if (found == nullptr) throw Skipped(fmt::format("this driver has no {}", name));
  return found;
}

void require_success(const char* name, int status, std::string_view log) {
  switch (status) {
    case CUDA_SUCCESS:
      return;
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      throw Skipped("the GPU is full or in use by another program");
    case CUDA_ERROR_NOT_SUPPORTED:
      throw Skipped(fmt::format("this GPU or driver does not support {}", name));
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
      throw Skipped("the driver's compiler, libnvidia-ptxjitcompiler.so.1, is missing");
    default:
      throw DriverError(fmt::format("{} gave {}{}{}", name,
                                    api::status_name(api::Library::kDriver, status),
                                    log.empty() ? "" : ": ", first_line(log)));
  }
}

void start_gpu() {
  call("cuInit", 0U);
  call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0));
}

Buffer::Buffer(std::size_t size, unsigned char fill)
    : Owned(made_by("cuMemAlloc_v2", size), "cuMemFree_v2"), size_(size) {
  call("cuMemsetD8_v2", **this, fill, size);
}

Buffer::Buffer(std::span<const std::uint8_t> content) : Buffer(content.size()) {
  call("cuMemcpyHtoD_v2", **this, content.data(), size_);
}

matrix_cases::Bytes Buffer::content() const {
  matrix_cases::Bytes bytes(size_);
  call("cuCtxSynchronize");
  call("cuMemcpyDtoH_v2", bytes.data(), **this, size_);
  return bytes;
}

Owned load_module(const void* image) {
  LoggingOptions jit;
  void* module = nullptr;
  const int status = status_of("cuModuleLoadDataEx", &module, image, jit.count(), jit.names.data(),
                               jit.values.data());
  require_success("cuModuleLoadDataEx", status, jit.log.data());
  return {module, "cuModuleUnload"};
}

void* kernel_in(const Owned& module, const char* name) {
  return made_by("cuModuleGetFunction", *module, name);
}

void launch(void* kernel, unsigned blocks, unsigned threads,
            std::initializer_list<const void*> arguments, void* stream, unsigned shared_bytes) {
  call("cuLaunchKernel", kernel, blocks, 1U, 1U, threads, 1U, 1U, shared_bytes, stream,
       arguments.begin(), nullptr);
}

matrix_cases::Bytes output_of(const matrix_cases::Case& c, const void* image) {
  const Owned module = load_module(image);
  const Buffer input(c.input), output(c.output_size);
  void* const addresses[] = {*input, *output};
  launch(kernel_in(module), 1, c.block_size, {&addresses[0], &addresses[1]});
  return output.content();
}

void expect_right(const matrix_cases::Case& c, const void* image) {
  if (const std::string fault = c.check(output_of(c, image)); !fault.empty())
    throw WrongResult(fault);
}

std::string linked(const std::function<void(void* state)>& add, LinkOptions options) {
  LoggingOptions jit;
  if (options.sm != 0) jit.add(CU_JIT_TARGET, options.sm);
  if (options.line_info) jit.add(CU_JIT_GENERATE_LINE_INFO, 1);
  void* handle = nullptr;
  call("cuLinkCreate_v2", jit.count(), jit.names.data(), jit.values.data(), &handle);
  const Owned state(handle, "cuLinkDestroy");
  add(*state);
  const char* cubin = nullptr;
  std::size_t size = 0;
  const int status = status_of("cuLinkComplete", *state, &cubin, &size);
  require_success("cuLinkComplete", status, jit.log.data());
  return {cubin, size};
}

std::string machine_code_for(const std::string& ptx, LinkOptions options) try {
  const auto add = [&](void* state) {
    call("cuLinkAddData_v2", state, CU_JIT_INPUT_PTX, ptx.c_str(), ptx.size() + 1, "selftest", 0U,
         nullptr, nullptr);
  };
  std::string cubin = linked(add, options);
  if (!options.line_info) return cubin;
  // A linker numbers each unit's PTX. With one unit, the bare name makes it a whole program's.
  constexpr std::string_view kNumbered = ".nv_debug_ptx_txt.";
  if (cubin.find(kNumbered) == cubin.npos) throw Skipped("this driver keeps no PTX in its cubins");
  for (std::size_t at = 0; (at = cubin.find(kNumbered, at)) != cubin.npos;)
    cubin[at + kNumbered.size() - 1] = '\0';
  return cubin;
} catch (const DriverError& error) {
  throw Skipped(fmt::format("this driver makes no code for sm_{}: {}", options.sm, error.what()));
}

void run_as_graph(const std::function<void(void* stream)>& work) {
  const Owned stream(made_by("cuStreamCreate", 0U), "cuStreamDestroy_v2");
  void* handle = nullptr;
  call("cuStreamBeginCapture_v2", *stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  try {
    work(*stream);
  } catch (const std::exception&) {
    status_of("cuStreamEndCapture", *stream, &handle);
    throw;
  }
  call("cuStreamEndCapture", *stream, &handle);
  const Owned graph(handle, "cuGraphDestroy");
  const Owned runnable(made_by("cuGraphInstantiateWithFlags", *graph, 0ULL), "cuGraphExecDestroy");
  call("cuGraphLaunch", *runnable, *stream);
  call("cuStreamSynchronize", *stream);
}

double milliseconds_of(const std::function<void()>& work) {
  // An idle GPU takes some tens of milliseconds to reach its full clock rate.
  constexpr float kEnoughMilliseconds = 100;
  constexpr int kFewestRuns = 3, kMostRuns = 100;
  const Owned start(made_by("cuEventCreate", 0U), "cuEventDestroy_v2");
  const Owned end(made_by("cuEventCreate", 0U), "cuEventDestroy_v2");
  float least = std::numeric_limits<float>::max(), total = 0;
  work();
  for (int run = 0; run < kFewestRuns || (run < kMostRuns && total < kEnoughMilliseconds); ++run) {
    call("cuEventRecord", *start, nullptr);
    work();
    call("cuEventRecord", *end, nullptr);
    call("cuEventSynchronize", *end);
    const auto time = made_by<float>("cuEventElapsedTime", *start, *end);
    least = std::min(least, time);
    total += time;
  }
  return least;
}

}  // namespace gpushim::checks
