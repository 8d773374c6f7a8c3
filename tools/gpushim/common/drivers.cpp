#include "common/drivers.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/files.hpp"
#include "common/child.hpp"
#include "common/environment.hpp"
#include "common/wsl.hpp"
#include "libraries/search.hpp"

namespace gpushim::command {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr const char* kName = "libcuda.so.1";

json start(const std::string& path) {
  if (path == kName) {
    for (const std::string& part : unlisted_wsl_libraries()) dlopen(part.c_str(), RTLD_NOW);
  }
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) return {{"error", dlerror()}};
  link_map* loaded = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  json answer = {{"path", loaded->l_name}, {"status", real::driver("cuInit", 0U)}};
  if (const auto cuda = real::driver_version()) answer["cuda"] = cuda->text();
  for (const real::Device& device : real::devices())
    answer["devices"].push_back({device.ordinal, device.sm, device.name});
  return answer;
}

bool same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return fs::equivalent(one, other, ignored);
}

std::vector<fs::path> toolkits() {
  std::vector<fs::path> found = {variable("CUDA_HOME"), variable("CUDA_PATH"),
                                 variable("CONDA_PREFIX")};
  for (const std::string& path : libraries::paths_under("/usr/local", "cuda*"))
    found.emplace_back(path);
  return found;
}

// The host's driver lies among all the system's libraries, which must not come first with it.
fs::path folder_with_only(const Driver& driver, const Scratch& scratch) {
  fs::path own = fs::path(driver.path).parent_path();
  if (driver.is_compat() || own == kWslFolder || scratch.path.empty()) return own;
  fs::path links = scratch.path / "driver";
  fs::create_directory(links);
  for (const auto& entry : fs::directory_iterator(own)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("libcuda.so") || name.starts_with("libcudadebugger.") ||
        name.starts_with("libnvidia-"))
      fs::create_symlink(entry.path(), links / name);
  }
  return links;
}

}  // namespace

bool Driver::is_compat() const {
  // Containers have it in compat/, compat/lib or compat/lib.real.
  const fs::path folder = fs::path(path).parent_path();
  return folder.string().ends_with("compat") || folder.parent_path().string().ends_with("compat");
}

std::string Driver::build() const {
  std::error_code ignored;
  const std::string name = fs::canonical(path, ignored).filename();
  return name == kName || !name.starts_with("libcuda.so.") ? "" : name.substr(sizeof "libcuda.so");
}

Driver try_driver(const std::string& path) {
  // The library may print too, so the answer is the last line.
  const auto output = in_child([&] {
    write_all(STDOUT_FILENO,
              '\n' + start(path).dump(-1, ' ', false, json::error_handler_t::replace));
  });
  Driver driver{.path = path == kName ? "" : path};
  const json answer =
      output ? json::parse(output->substr(output->rfind('\n') + 1), nullptr, false) : json();
  if (!answer.is_object()) {
    driver.error = output ? "it ended the process" : output.error().message;
    return driver;
  }
  driver.path = answer.value("path", driver.path);
  driver.error = answer.value("error", "");
  driver.cuda = Version::parse(answer.value("cuda", ""));
  driver.status = answer.value("status", 0);
  for (const json& device : answer.value("devices", json::array()))
    driver.devices.push_back({device[0], device[1], device[2]});
  return driver;
}

std::vector<std::string> installed_drivers(const std::vector<std::string>& folders) {
  std::vector<fs::path> places(folders.begin(), folders.end());
  for (const std::string& folder : libraries::library_path()) places.emplace_back(folder);
  for (const std::string& path : libraries::cached_libraries(kName))
    places.push_back(fs::path(path).parent_path());
  places.emplace_back(kWslFolder);
  for (const char* on_jetson : {"nvidia", "tegra"})
    places.push_back(fs::path("/usr/lib/aarch64-linux-gnu") / on_jetson);
  std::vector<fs::path> roots = toolkits();
  roots.insert(roots.begin(), folders.begin(), folders.end());
  for (const fs::path& root : roots) {
    for (const char* under : {"compat", "compat/lib.real", "cuda-compat"})
      places.push_back(root / under);
  }
  std::vector<std::string> found;
  for (const fs::path& place : places) {
    const std::string path = place / kName;
    if (place.is_absolute() && access(path.c_str(), R_OK) == 0 &&
        std::ranges::none_of(found, [&](const auto& other) { return same_file(path, other); })) {
      found.push_back(path);
    }
  }
  return found;
}

std::vector<Driver> try_drivers(const std::vector<std::string>& installed) {
  std::vector<Driver> drivers = {try_driver()};
  for (const std::string& path : installed) {
    if (!same_file(path, drivers.front().path)) drivers.push_back(try_driver(path));
  }
  return drivers;
}

// Within one major release the shim repairs what a newer library would add, and the compat package
// lacks OpenGL and Vulkan interoperation, so a library that works is kept.
const Driver* better_driver(const std::vector<Driver>& drivers) {
  const auto worth = [](const Driver& driver) {
    return std::pair(driver.works() ? driver.cuda.value_or(Version{}).major : -1,
                     !driver.is_compat());
  };
  const Driver& best = *std::ranges::max_element(drivers, {}, worth);
  return worth(best).first > worth(drivers.front()).first ? &best : nullptr;
}

void switch_to(const Driver& driver, const Scratch& scratch) {
  set_variables(
      {{"LD_LIBRARY_PATH", with_first("LD_LIBRARY_PATH", folder_with_only(driver, scratch))}});
}

}  // namespace gpushim::command
