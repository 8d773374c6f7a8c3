// Libraries and their kernels, which belong to no context. A library is read and compiled when
// first needed; an error is put off until the stage that --lazy-error names.

#include <utility>

#include "simgpu/driver/entry.hpp"
#include "simgpu/driver/module.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

using Selection = gpushim::Result<std::vector<Unit>, Failure>;

// Owns its kernels.
struct Library : Object {
  ~Library() override {
    for (const auto& [context, module] : modules) {
      if (auto* remaining = find<Module>(module)) destroy(*remaining);
    }
  }

  // Read late on purpose, so that a program that breaks its promise to preserve it is found out.
  const void* preserved = nullptr;
  gpushim::Result<Image, Failure> image = Image{};
  std::map<CUdevice, Selection> selections;
  std::map<void*, void*> modules;  // by context
  std::map<std::string, void*> kernels;
  std::optional<std::set<std::string>> kernel_names;
};

struct Kernel : Object {
  Library& library() const { return static_cast<Library&>(*owner); }

  std::string name;
  std::map<CUdevice, Attributes> attributes;
};

bool surfaces_at(Stage stage) { return stage >= settings().lazy_error; }

template <typename Make>
auto value_or_failure(Make make) -> gpushim::Result<decltype(make()), Failure> try {
  return make();
} catch (const Failure& failure) {
  return failure;
}

const Selection& selection_for(Library& library, CUdevice device) {
  const Gpu& gpu = gpu_of(device);
  if (const void* address = std::exchange(library.preserved, nullptr)) {
    library.image = value_or_failure([&] { return copy_image(address); });
  }
  if (!library.selections.contains(device)) {
    const auto select = [&] { return select_code(*library.image, gpu, Linkage::kWhole); };
    library.selections.emplace(
        device, library.image ? value_or_failure(select) : Selection(library.image.error()));
  }
  return library.selections.at(device);
}

// For calls that name no device, which fail only if no GPU can use the library.
void require_usable(Library& library) {
  for (CUdevice device = 0; device < device_count(); ++device) {
    if (selection_for(library, device)) return;
  }
  const Context* context = find_current_context();
  const Failure& failure = selection_for(library, context != nullptr ? context->device : 0).error();
  fail(failure.status, failure.log);
}

// Empty if the image is too damaged to tell.
const std::set<std::string>& kernel_names(Library& library) {
  if (library.kernel_names) return *library.kernel_names;
  std::set<std::string> names;
  bool usable = false;
  for (CUdevice device = 0; device < device_count(); ++device) {
    const Selection& units = selection_for(library, device);
    if (!units) continue;
    usable = true;
    for (const Unit& unit : *units) names.merge(all_kernel_names({unit.chosen}));
  }
  if (!usable && library.image) names = all_kernel_names(*library.image);
  return library.kernel_names.emplace(std::move(names));
}

Library& library_of(CUlibrary handle) {
  require_initialized();
  return get<Library>(handle);
}

Module& module_in(Library& library, Context& context, Stage stage) {
  void*& handle = library.modules[context.handle];
  if (find<Module>(handle) == nullptr) {
    const Selection& units = selection_for(library, context.device);
    auto code = value_or_failure([&] {
      if (!units) fail(units.error().status);
      return std::make_unique<Code>(*units, context);
    });
    auto& module = create<Module>(&context);
    module.library = library.handle;
    if (code) module.loaded = std::move(*code);
    if (!code) module.error = code.error().status;
    handle = module.handle;
  }
  auto& module = get<Module>(handle);
  if (surfaces_at(stage)) module.code();
  return module;
}

Kernel& kernel_named(Library& library, const std::string& name) {
  void*& handle = library.kernels[name];
  if (handle == nullptr) {
    auto& kernel = create<Kernel>(&library);
    kernel.name = name;
    handle = kernel.handle;
  }
  return get<Kernel>(handle);
}

void finish_loading(CUlibrary* out, Library& library, const JitOptions& options) try {
  options.logging([&] {
    if (surfaces_at(Stage::kLoad)) require_usable(library);
  });
  library.give(out);
} catch (const Failure&) {
  destroy(library);
  throw;
}

void load_data(CUlibrary* out, const void* image, const CUjit_option* jit_options,
               void** jit_values, unsigned jit_count, const CUlibraryOption* options, void**,
               unsigned count) {
  require_initialized();
  require(image != nullptr && (options != nullptr || count == 0));
  const JitOptions jit(jit_count, jit_options, jit_values);
  auto& library = create<Library>();
  for (const CUlibraryOption option : std::span(options, count)) {
    if (option == CU_LIBRARY_BINARY_IS_PRESERVED) library.preserved = image;
  }
  if (library.preserved == nullptr) {
    library.image = value_or_failure([&] { return copy_image(image); });
  }
  finish_loading(out, library, jit);
}

void load_file(CUlibrary* out, const char* path, const CUjit_option* jit_options, void** jit_values,
               unsigned jit_count) {
  require_initialized();
  const JitOptions jit(jit_count, jit_options, jit_values);
  Image image = read_image(path);
  auto& library = create<Library>();
  library.image = std::move(image);
  finish_loading(out, library, jit);
}

void unload(CUlibrary library) { destroy(library_of(library)); }

Library& library_for_kernels(CUlibrary handle) {
  Library& library = library_of(handle);
  if (surfaces_at(Stage::kGetKernel)) require_usable(library);
  return library;
}

void get_kernel(CUkernel* out, CUlibrary handle, const char* name) {
  at(out) = nullptr;
  Library& library = library_for_kernels(handle);
  require(library_may_have(handle, &at(name)), CUDA_ERROR_NOT_FOUND);
  kernel_named(library, name).give(out);
}

const std::set<std::string>& listed_kernels(Library& library) {
  if (kernel_names(library).empty()) require_usable(library);
  return kernel_names(library);
}

void count_kernels(unsigned* out, CUlibrary library) {
  at(out) = listed_kernels(library_for_kernels(library)).size();
}

void enumerate_kernels(CUkernel* out, unsigned count, CUlibrary handle) {
  Library& library = library_for_kernels(handle);
  for (const std::string& name : listed_kernels(library)) {
    if (count-- == 0) return;
    kernel_named(library, name).give(out++);
  }
}

void get_module(CUmodule* out, CUlibrary library) {
  module_in(library_of(library), current_context(), Stage::kGetFunction).give(out);
}

void get_library_global(CUdeviceptr* address, std::size_t* size, CUlibrary library,
                        const char* name) {
  get_global(module_in(library_of(library), current_context(), Stage::kLaunch), address, size,
             name);
}

void get_managed(CUdeviceptr* address, std::size_t* size, CUlibrary library, const char* name) {
  if (device_count() > 1) not_simulated("Sharing a managed variable between GPUs");
  get_library_global(address, size, library, name);
}

// No simulated GPU has unified function pointers, so no library has such a function.
void get_unified_function(void**, CUlibrary library) {
  require_usable(library_of(library));
  fail(CUDA_ERROR_NOT_FOUND);
}

Function& function_in(const Kernel& kernel, Context& context, Stage stage) {
  return function_named(module_in(kernel.library(), context, stage), kernel.name);
}

void get_function(CUfunction* out, CUkernel kernel) {
  function_in(get<Kernel>(kernel), current_context(), Stage::kGetFunction).give(out);
}

void get_library(CUlibrary* out, CUkernel kernel) { get<Kernel>(kernel).library().give(out); }
void get_name(const char** out, CUkernel kernel) { at(out) = get<Kernel>(kernel).name.c_str(); }

// These queries need no context, so where there is none on the device, one is made for a moment.
KernelFacts facts_on(const Kernel& kernel, CUdevice device) {
  if (Context* context = find_current_context(); context != nullptr && context->device == device) {
    return function_in(kernel, *context, Stage::kLaunch).facts();
  }
  const Selection& units = selection_for(kernel.library(), device);
  if (!units) fail(units.error().status);
  Context scratch;
  scratch.device = device;
  const Code code(*units, scratch);
  require(code.kernels().contains(kernel.name), CUDA_ERROR_NOT_FOUND);
  return code.kernels().at(kernel.name);
}

void get_attribute(int* out, CUfunction_attribute attribute, CUkernel handle, CUdevice device) {
  auto& kernel = get<Kernel>(handle);
  at(out) =
      attribute_of(facts_on(kernel, device), gpu_of(device), kernel.attributes[device], attribute);
}

void set_attribute(CUfunction_attribute attribute, int value, CUkernel handle, CUdevice device) {
  auto& kernel = get<Kernel>(handle);
  check_attribute(facts_on(kernel, device), gpu_of(device), attribute, value);
  kernel.attributes[device][attribute] = value;
}

void set_cache_config(CUkernel kernel, CUfunc_cache config, CUdevice device) {
  facts_on(get<Kernel>(kernel), device);
  require(config <= CU_FUNC_CACHE_PREFER_EQUAL);
}

void get_parameter_info(CUkernel kernel, std::size_t index, std::size_t* offset,
                        std::size_t* size) {
  const Context* context = find_current_context();
  get_parameter(facts_on(get<Kernel>(kernel), context != nullptr ? context->device : 0), index,
                offset, size);
}

}  // namespace

bool library_may_have(const void* handle, const std::string& kernel) {
  auto& library = get<Library>(handle);
  const std::set<std::string>& names = kernel_names(library);
  return names.contains(kernel) || (names.empty() && !selection_for(library, 0));
}

Attributes kernel_attributes(const Function& function) {
  auto* library = find<Library>(function.module().library);
  if (library == nullptr) return {};
  return kernel_named(*library, function.name).attributes[function.module().context().device];
}

Function& function_of(const void* handle, Context& context) {
  if (const auto* kernel = find<Kernel>(handle)) {
    return function_in(*kernel, context, Stage::kLaunch);
  }
  return get<Function>(handle);
}

Function& function_of(const void* handle) {
  require_initialized();
  return find<Kernel>(handle) != nullptr ? function_of(handle, current_context())
                                         : get<Function>(handle);
}

const std::string& kernel_name(const void* handle) {
  const auto* kernel = find<Kernel>(handle);
  return kernel != nullptr ? kernel->name : get<Function>(handle).name;
}

SIMGPU_ENTRY(cuLibraryLoadData, 12000, load_data);
SIMGPU_ENTRY(cuLibraryLoadFromFile, 12000, load_file);
SIMGPU_ENTRY(cuLibraryUnload, 12000, unload);
SIMGPU_ENTRY(cuLibraryGetKernel, 12000, get_kernel);
SIMGPU_ENTRY(cuLibraryGetKernelCount, 12040, count_kernels);
SIMGPU_ENTRY(cuLibraryEnumerateKernels, 12040, enumerate_kernels);
SIMGPU_ENTRY(cuLibraryGetModule, 12000, get_module);
SIMGPU_ENTRY(cuLibraryGetGlobal, 12000, get_library_global);
SIMGPU_ENTRY(cuLibraryGetManaged, 12000, get_managed);
SIMGPU_ENTRY(cuLibraryGetUnifiedFunction, 12000, get_unified_function);
SIMGPU_ENTRY(cuKernelGetFunction, 12000, get_function);
SIMGPU_ENTRY(cuKernelGetLibrary, 12050, get_library);
SIMGPU_ENTRY(cuKernelGetName, 12030, get_name);
SIMGPU_ENTRY(cuKernelGetAttribute, 12000, get_attribute);
SIMGPU_ENTRY(cuKernelSetAttribute, 12000, set_attribute);
SIMGPU_ENTRY(cuKernelSetCacheConfig, 12000, set_cache_config);
SIMGPU_ENTRY(cuKernelGetParamInfo, 12040, get_parameter_info);

}  // namespace simgpu
