// Gives a program simgpu's libraries in place of its own. It is an audit library of the dynamic
// loader, because conda's RPATH and the full paths that wheels open both beat LD_LIBRARY_PATH.

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <set>
#include <string>

#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

namespace fs = std::filesystem;

// Below the simulator's folder, after the one that --cublas names.
constexpr const char* kFolders[] = {"", "runtime", "cublas-12", "cublas-13"};

// libcublas.so.12 for libcublas.so.12.9.1.4 or a link to it. Empty if it has no version.
std::string soname_of(const fs::path& path) {
  std::error_code missing;
  const fs::path file = path.has_parent_path() ? fs::canonical(path, missing) : path;
  const std::string name = file.filename();
  const std::size_t suffix = name.find(".so.");
  return suffix == name.npos ? "" : name.substr(0, name.find('.', suffix + 4));
}

fs::path own_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(own_folder), &self);
  return fs::path(self.dli_fname).parent_path();
}

// Empty if simgpu has no such library.
std::string replacement_for(const fs::path& path) {
  const std::string name = path.filename();
  if (!name.starts_with("libcu") && !name.starts_with("libnv")) return "";
  const std::string soname = soname_of(path);
  if (soname.empty()) return "";
  const fs::path chosen = own_folder() / ("cublas-" + variable("SIMGPU_CUBLAS")) / soname;
  if (fs::exists(chosen)) return chosen;
  for (const char* folder : kFolders) {
    if (const fs::path file = own_folder() / folder / soname; fs::exists(file)) return file;
  }
  return "";
}

}  // namespace
}  // namespace simgpu

extern "C" {

unsigned la_version(unsigned version) { return std::min<unsigned>(version, LAV_CURRENT); }

// The loader holds its lock, and keeps the pointer.
char* la_objsearch(const char* name, uintptr_t* /*cookie*/, unsigned /*flag*/) {
  std::string replacement = simgpu::replacement_for(name);
  if (replacement.empty()) return const_cast<char*>(name);
  static auto& kept = *new std::set<std::string>;
  return const_cast<char*>(kept.insert(std::move(replacement)).first->c_str());
}

}  // extern "C"
