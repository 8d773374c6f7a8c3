#include "simgpu/driver/module.hpp"

#include "simgpu/driver/entry.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

Module& module_of(CUmodule handle) {
  require_initialized();
  auto& module = get<Module>(handle);
  healthy(module.context());
  return module;
}

void load(CUmodule* out, Context& context, const Image& image) {
  require(out != nullptr);
  auto code = std::make_unique<Code>(select_code(image, context.gpu(), Linkage::kWhole), context);
  auto& module = create<Module>(&context);
  module.loaded = std::move(code);
  module.give(out);
}

void load_file(CUmodule* out, const char* path) {
  Context& context = current_context();
  load(out, context, read_image(path));
}

void load_data(CUmodule* out, const void* image) {
  Context& context = current_context();
  require(image != nullptr);
  load(out, context, copy_image(image));
}

void load_data_with_options(CUmodule* out, const void* image, unsigned count,
                            const CUjit_option* options, void** values) {
  JitOptions(count, options, values).logging([&] { load_data(out, image); });
}

void unload(CUmodule handle) {
  Module& module = module_of(handle);
  require(module.library == nullptr, CUDA_ERROR_NOT_PERMITTED);
  destroy(module);
}

void get_function(CUfunction* out, CUmodule module, const char* name) {
  at(out) = nullptr;
  function_named(module_of(module), &at(name)).give(out);
}

void get_module_global(CUdeviceptr* address, std::size_t* size, CUmodule module, const char* name) {
  get_global(module_of(module), address, size, name);
}

void count_functions(unsigned* out, CUmodule module) {
  at(out) = module_of(module).code().kernels().size();
}

void enumerate_functions(CUfunction* out, unsigned count, CUmodule handle) {
  Module& module = module_of(handle);
  for (const auto& [name, facts] : module.code().kernels()) {
    if (count-- == 0) return;
    function_named(module, name).give(out++);
  }
}

void get_loading_mode(CUmoduleLoadingMode* out) {
  require_initialized();
  at(out) = settings().eager ? CU_MODULE_EAGER_LOADING : CU_MODULE_LAZY_LOADING;
}

}  // namespace

Code& Module::code() const {
  require(loaded != nullptr, error);
  return *loaded;
}

const KernelFacts& Function::facts() const { return module().code().kernels().at(name); }

Function& function_named(Module& module, const std::string& name) {
  require(module.loaded ? module.loaded->kernels().contains(name)
                        : library_may_have(module.library, name),
          CUDA_ERROR_NOT_FOUND);
  void*& handle = module.functions[name];
  if (handle == nullptr) {
    auto& function = create<Function>(&module);
    function.name = name;
    handle = function.handle;
  }
  return get<Function>(handle);
}

void get_global(const Module& module, CUdeviceptr* address, std::size_t* size, const char* name) {
  require(address != nullptr || size != nullptr);
  const auto range = module.code().variable(&at(name));
  require(range.has_value(), CUDA_ERROR_NOT_FOUND);
  offer(address, range->begin);
  offer(size, range->size);
}

SIMGPU_ENTRY(cuModuleLoad, 2000, load_file);
SIMGPU_ENTRY(cuModuleLoadData, 2000, load_data);
SIMGPU_ENTRY(cuModuleLoadDataEx, 2010, load_data_with_options);
SIMGPU_ENTRY(cuModuleLoadFatBinary, 2000, load_data);
SIMGPU_ENTRY(cuModuleUnload, 2000, unload);
SIMGPU_ENTRY(cuModuleGetFunction, 2000, get_function);
SIMGPU_ENTRY(cuModuleGetGlobal_v2, 3020, get_module_global);
SIMGPU_ENTRY(cuModuleGetFunctionCount, 12040, count_functions);
SIMGPU_ENTRY(cuModuleEnumerateFunctions, 12040, enumerate_functions);
SIMGPU_ENTRY(cuModuleGetLoadingMode, 11070, get_loading_mode);

}  // namespace simgpu
