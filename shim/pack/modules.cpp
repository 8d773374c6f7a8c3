#include "pack/modules.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/paths.hpp"
#include "image/container.hpp"
#include "image/elf.hpp"
#include "image/host_file.hpp"
#include "libraries/file.hpp"
#include "pack/manifest.hpp"
#include "plan/origin.hpp"

namespace gpushim::pack {
namespace {

constexpr int kDeepestFolder = 64;

Result<std::vector<Module>> modules_in(const std::string& path) {
  const auto file = map_file(path);
  if (!file) return file.error();
  const auto fault = [&](std::string_view words) { return make_error("{}: {}", path, words); };
  if (file->bytes.text().starts_with("PK\3\4"))
    return fault("it is an archive. Unpack it, and name the folder or the library in it");
  if (plan::is_nvidia_library(path)) return fault("gpushim takes no code from NVIDIA's libraries");

  if (image::is_elf(file->bytes)) {
    const auto elf = image::read_elf(file->bytes);
    if (!elf) return fault(elf.error().message);
    if (elf->header.e_machine != image::kCudaMachine) {
      std::vector<Module> modules;
      image::each_module(*elf, [&](const image::Container& one, bool relocatable) {
        if (!relocatable) modules.push_back({path, file->mapping, one, true});
        return !relocatable;
      });
      return modules;
    }
  }
  const auto container = image::read_container(Bytes(without_byte_order_mark(file->bytes.text())));
  if (!container) return fault(container.error().message);
  return std::vector{Module{path, file->mapping, *container}};
}

bool is_named_like_code(const std::string& name) {
  return name.ends_with(".so") || name.find(".so.") != std::string::npos ||
         name.ends_with(".cubin") || name.ends_with(".fatbin") || name.ends_with(".ptx");
}

// Adds each file once, however many links lead to it. Links to folders are not followed. False if
// the folders go too deep.
bool add_code_files(const std::string& folder, int depth, std::set<std::string>& found) {
  if (depth > kDeepestFolder) return false;
  const std::vector<std::string> names =
      names_in(*Descriptor(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)));
  for (const std::string& name : names) {
    if (name == "." || name == "..") continue;
    const std::string path = path_in(folder, name);
    if (struct stat status{}; lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode)) {
      if (!add_code_files(path, depth + 1, found)) return false;
    } else if (is_named_like_code(name) && is_regular_file(path)) {
      found.insert(libraries::real_path(path));
    }
  }
  return true;
}

}  // namespace

Result<std::vector<Module>> modules_at(const std::string& path) {
  std::vector<Module> modules;
  if (!is_folder(path)) {
    auto found = modules_in(path);
    if (!found) return found;
    modules = *std::move(found);
  } else {
    std::set<std::string> files;
    if (!add_code_files(path, 1, files))
      return make_error("{}: its folders are nested more than {} deep", path, kDeepestFolder);
    for (const std::string& file : files) {
      if (const auto found = modules_in(file))
        modules.insert(modules.end(), found->begin(), found->end());
    }
  }
  if (modules.empty()) return make_error("{}: it has no device code", path);
  return modules;
}

}  // namespace gpushim::pack
