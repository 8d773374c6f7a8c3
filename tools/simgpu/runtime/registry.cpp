#include "simgpu/runtime/registry.hpp"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <string_view>

namespace simgpu::runtime {
namespace {

// What the driver answered. As in NVIDIA's runtime, a failure is repeated without asking again.
template <typename Handle>
struct Remembered {
  template <typename Ask>
  Handle get(Ask ask) {
    if (handle == nullptr && status == cudaSuccess) status = ask(&handle);
    require(status == cudaSuccess, status);
    return handle;
  }

  Handle handle = nullptr;
  cudaError_t status = cudaSuccess;
};

struct Module {
  void* wrapper;  // first, because nvcc's code holds a pointer to it as the module's handle
  Remembered<CUlibrary> library;
  std::map<CUcontext, Remembered<CUmodule>> loaded;
  std::map<void**, const char*> managed;  // the host's pointers to managed variables
};

struct Kernel {
  Module* module;
  const char* name;
  Remembered<CUkernel> kernel;
  std::map<CUcontext, Remembered<CUfunction>> functions;
};

struct Variable {
  Module* module;
  const char* name;
};

struct Registry {
  std::mutex lock;
  std::set<Module*> modules;
  std::map<const void*, Kernel> kernels;
  std::map<const void*, Variable> variables;
};

// Never destroyed, since modules are unregistered at exit.
Registry& registry() {
  static auto& all = *new Registry;
  return all;
}

Module* module_of(void** handle) { return reinterpret_cast<Module*>(handle); }

bool acts_as_cuda_12() {
  static const char* const release = std::getenv("SIMGPU_RUNTIME");
  static const bool answer =
      release != nullptr ? std::string_view(release) == "12" : CUDART_VERSION < 13000;
  return answer;
}

CUlibrary library_of(Module& module) {
  return module.library.get([&](CUlibrary* out) {
    CUlibraryOption option = CU_LIBRARY_BINARY_IS_PRESERVED;
    return DRIVER(cuLibraryLoadData, 12000)
        .attempt(out, module.wrapper, nullptr, nullptr, 0, &option, nullptr, 1);
  });
}

CUmodule loaded_in(Module& module, CUcontext context) {
  return module.loaded[context].get([&](CUmodule* out) {
    return DRIVER(cuLibraryGetModule, 12000).attempt(out, library_of(module));
  });
}

CUkernel library_kernel(Kernel& kernel) {
  return kernel.kernel.get([&](CUkernel* out) {
    return DRIVER(cuLibraryGetKernel, 12000).attempt(out, library_of(*kernel.module), kernel.name);
  });
}

CUfunction module_function(Kernel& kernel, CUcontext context) {
  return kernel.functions[context].get([&](CUfunction* out) {
    return DRIVER(cuModuleGetFunction, 2000)
        .attempt(out, loaded_in(*kernel.module, context), kernel.name);
  });
}

CUkernel as_kernel(const void* entry) {
  require(entry != nullptr, cudaErrorInvalidDeviceFunction);
  return static_cast<CUkernel>(const_cast<void*>(entry));
}

// For calls that have no way to return an error, and must leave the last one alone.
template <typename Body>
cudaError_t quietly(Body body) try {
  body();
  return cudaSuccess;
} catch (const Failure& failure) {
  return failure.status;
}

void bind_managed_variables(Module& module) {
  activate();
  const std::lock_guard guard(registry().lock);
  for (const auto& [pointer, name] : module.managed) {
    CUdeviceptr address = 0;
    DRIVER(cuLibraryGetManaged, 12000)(&address, nullptr, library_of(module), name);
    *pointer = reinterpret_cast<void*>(address);
    registry().variables[*pointer] = {&module, name};
  }
}

}  // namespace

KernelHandle kernel_handle(const void* entry) {
  if (!acts_as_cuda_12()) return {.kernel = kernel_of(entry)};
  CUcontext context = activate();
  const std::lock_guard guard(registry().lock);
  const auto found = registry().kernels.find(entry);
  if (found == registry().kernels.end()) return {.kernel = as_kernel(entry)};
  return {.function = module_function(found->second, context)};
}

CUkernel kernel_of(const void* entry) {
  const std::lock_guard guard(registry().lock);
  const auto found = registry().kernels.find(entry);
  return found == registry().kernels.end() ? as_kernel(entry) : library_kernel(found->second);
}

Symbol symbol_of(const void* host_variable) {
  CUcontext context = activate();
  const std::lock_guard guard(registry().lock);
  const auto found = registry().variables.find(host_variable);
  require(found != registry().variables.end(), cudaErrorInvalidSymbol);
  const auto [module, name] = found->second;
  Symbol symbol;
  if (acts_as_cuda_12()) {
    DRIVER(cuModuleGetGlobal, 3020)(&symbol.address, &symbol.size, loaded_in(*module, context),
                                    name);
  } else {
    DRIVER(cuLibraryGetGlobal, 12000)(&symbol.address, &symbol.size, library_of(*module), name);
  }
  return symbol;
}

void load_if_eager() {
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  DRIVER(cuModuleGetLoadingMode, 11070)(&mode);
  if (mode != CU_MODULE_EAGER_LOADING) return;
  const std::lock_guard guard(registry().lock);
  for (Module* module : registry().modules) quietly([&] { library_of(*module); });
}

void forget_context(CUcontext context) {
  const std::lock_guard guard(registry().lock);
  for (Module* module : registry().modules) module->loaded.erase(context);
  for (auto& [entry, kernel] : registry().kernels) kernel.functions.erase(context);
}

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  const std::lock_guard guard(registry().lock);
  return &(*registry().modules.insert(new Module{wrapper}).first)->wrapper;
}

// Loading waits for the first use, so the end of registration needs no action.
void __cudaRegisterFatBinaryEnd(void**) {}

void __cudaUnregisterFatBinary(void** handle) {
  const std::lock_guard guard(registry().lock);
  Module* module = module_of(handle);
  const auto belongs = [&](const auto& item) { return item.second.module == module; };
  std::erase_if(registry().kernels, belongs);
  std::erase_if(registry().variables, belongs);
  registry().modules.erase(module);
  if (CUlibrary library = module->library.handle) DRIVER(cuLibraryUnload, 12000).attempt(library);
  delete module;
}

void __cudaRegisterFunction(void** handle, const char* entry, char*, const char* name, int, uint3*,
                            uint3*, dim3*, dim3*, int*) {
  const std::lock_guard guard(registry().lock);
  registry().kernels.emplace(entry, Kernel{module_of(handle), name});
}

void __cudaRegisterVar(void** handle, char* host_variable, char*, const char* name, int, size_t,
                       int, int) {
  const std::lock_guard guard(registry().lock);
  registry().variables.emplace(host_variable, Variable{module_of(handle), name});
}

void __cudaRegisterManagedVar(void** handle, void** pointer, char*, const char* name, int, size_t,
                              int, int) {
  const std::lock_guard guard(registry().lock);
  module_of(handle)->managed[pointer] = name;
}

// Called before the host first touches a managed variable.
char __cudaInitModule(void** handle) {
  const cudaError_t status = quietly([&] { bind_managed_variables(*module_of(handle)); });
  if (status == cudaSuccess) return 1;
  std::fprintf(stderr, "simgpu: managed variables have no memory: %s\n", cudaGetErrorName(status));
  return 0;
}

// Called once for each launch site, which ignores the result. Where there is no CUkernel, the
// handle is the host stub, so that the launch finds the function or reports the error.
cudaError_t __cudaGetKernel(CUkernel* out, const void* entry) {
  return quietly([&] {
    *out = as_kernel(entry);
    activate();
    if (!acts_as_cuda_12()) *out = kernel_of(entry);
  });
}

}  // extern "C"

}  // namespace simgpu::runtime
