#include "modules/loader.hpp"

#include "plan/statuses.hpp"
#include "real/driver.hpp"

namespace gpushim::modules {
namespace {

int force_compilation(void* library, const std::string& name) {
  if (real::current_context() == nullptr) return 0;
  void* handle = nullptr;
  int registers = 0;
  int status = real::driver("cuLibraryGetModule", &handle, library);
  if (status == 0 && !name.empty()) {
    status = real::driver("cuModuleGetFunction", &handle, handle, name.c_str());
    if (status == 0)
      status = real::driver("cuFuncGetAttribute", &registers, CU_FUNC_ATTRIBUTE_NUM_REGS, handle);
  }
  return plan::is_image_error(status) ? status : 0;
}

}  // namespace

Loader::Loaded Loader::load(const void* image, const std::string& kernel, int sm) const {
  const real::LoadingScope scope(context);
  JitOptions::Arguments jit = options.arguments();
  Loaded loaded;
  if (library) {
    // The driver may compile a library after this call, when a log buffer would be gone.
    constexpr unsigned kLogOptions = 2;
    CUlibraryOption option = CU_LIBRARY_HOST_UNIVERSAL_FUNCTION_AND_DATA_TABLE;
    void* value = host_function_table;
    loaded.status = real::driver("cuLibraryLoadData", &loaded.handle, image, jit.names.data(),
                                 jit.values.data(), jit.count() - kLogOptions, &option, &value,
                                 value != nullptr ? 1U : 0U);
    if (loaded.status == 0 && (sm == 0 || has_context_on(sm))) {
      loaded.status = force_compilation(loaded.handle, kernel);
      if (loaded.status != 0) unload(loaded.handle);
    }
  } else {
    loaded.status = real::driver("cuModuleLoadDataEx", &loaded.handle, image, jit.count(),
                                 jit.names.data(), jit.values.data());
  }
  if (loaded.status == 0) options.report_success(jit.values);
  loaded.log = jit.error_log();
  return loaded;
}

void Loader::unload(void* handle) const {
  const real::LoadingScope scope(context);
  real::driver(library ? "cuLibraryUnload" : "cuModuleUnload", handle);
}

bool has_context_on(int sm) {
  const auto device = real::current_context() != nullptr ? real::current_device() : std::nullopt;
  return device && device->sm == sm;
}

Error refused_by_driver(int status, const std::string& log) {
  return {fmt::format("the driver refused the repaired code with {}{}{}",
                      api::status_name(api::Library::kDriver, status), log.empty() ? "" : ": ",
                      log)};
}

Loader::Loaded probe(Bytes image) {
  const Loader loader;
  Loader::Loaded loaded = loader.load(image.text().data());
  if (loaded.status == 0) loader.unload(loaded.handle);
  return loaded;
}

}  // namespace gpushim::modules
