#include "explain/library_probes.hpp"

#include <map>
#include <mutex>

#include "base/files.hpp"
#include "base/shared_state.hpp"
#include "explain/last_launches.hpp"
#include "image/host_file.hpp"
#include "modules/source.hpp"
#include "plan/origin.hpp"
#include "plan/statuses.hpp"
#include "real/driver.hpp"
#include "real/objects.hpp"
#include "trace/settings.hpp"

namespace gpushim::explain {
namespace {

struct LibraryFits {
  std::mutex mutex;
  std::map<std::pair<std::string, int>, bool> by_file_and_gpu;
};

// By the headers alone. False for a file whose code is kept in some other way.
bool has_nothing_for(const std::string& path, int sm) {
  const auto file = map_file(path);
  const auto elf = file ? image::read_elf(file->bytes) : file.error();
  if (!elf) return false;
  bool lacks = false;
  bool has = false;
  image::each_module(*elf, [&](const image::Container& module, bool) {
    const bool fits = image::choose(module, sm, trace::settings().allowed) != nullptr;
    if (!module.images.empty()) (fits ? has : lacks) = true;
    return !has;
  });
  return lacks && !has;
}

// The shim explains a failure of these where the program gets it. The status of another library
// does not tell that it lacks code for the GPU.
bool is_wrapped(std::string_view library) {
  const auto kind = api::library_in_file(library);
  return kind && !api::is_only_exchanged(*kind);
}

}  // namespace

bool may_be_probing(const std::string& library, int sm) {
  if (is_wrapped(library) || !plan::is_nvidia_library(library)) return true;
  auto& fits = shared_state<LibraryFits>();
  const std::lock_guard lock(fits.mutex);
  const std::pair key(library, sm);
  if (!fits.by_file_and_gpu.contains(key))
    fits.by_file_and_gpu.emplace(key, !has_nothing_for(library, sm));
  return fits.by_file_and_gpu.at(key);
}

bool is_library_probe(const api::Call& call, int status) {
  if (call.function().library() != api::Library::kDriver ||
      !(plan::is_image_error(status) || status == CUDA_ERROR_NOT_FOUND) ||
      !modules::is_nvidia_caller(call.caller()))
    return false;
  const std::string library = real::object_at(call.caller())->path();
  if (is_wrapped(library)) return true;
  const auto device = real::current_device();
  return !launched_slot(call.function()) && (!device || may_be_probing(library, device->sm));
}

}  // namespace gpushim::explain
