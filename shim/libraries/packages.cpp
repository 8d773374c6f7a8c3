#include "libraries/packages.hpp"

#include <fcntl.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/per_process.hpp"
#include "libraries/file.hpp"
#include "plan/origin.hpp"

namespace gpushim::libraries {
namespace {

struct Owner {
  plan::Package package;
  std::string root;  // site-packages, or conda's prefix
};

std::vector<std::string> entries_of(const std::string& folder, std::string_view ending) {
  std::vector<std::string> found;
  const Descriptor place(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  for (const std::string& name : names_in(*place)) {
    if (name.ends_with(ending)) found.push_back(path_in(folder, name));
  }
  std::ranges::sort(found);
  return found;
}

bool file_has(const std::string& path, const std::string& text) {
  const auto file = map_file(path);
  return file && file->bytes.text().find(text) != std::string_view::npos;
}

// Each line of RECORD starts with a path, which is quoted if it has a comma.
bool record_lists(const std::string& dist_info, const std::string& relative) {
  const auto file = map_file(path_in(dist_info, "RECORD"));
  if (!file) return false;
  const std::string field =
      relative.find(',') == std::string::npos ? relative + ',' : fmt::format(R"("{}",)", relative);
  const std::string_view lines = file->bytes.text();
  return lines.starts_with(field) || lines.find('\n' + field) != std::string_view::npos;
}

std::optional<plan::Package> pip_package(const std::string& dist_info) {
  // conda's Python packages have these records too, but pip must not replace them.
  const std::string installer = path_in(dist_info, "INSTALLER");
  if (file_has(installer, "conda")) return std::nullopt;
  auto package = package_of_dist_info(file_name(dist_info));
  if (package) package->by_uv = file_has(installer, "uv");
  return package;
}

std::optional<plan::Package> pip_owner(const std::string& root, const std::string& relative) {
  for (const std::string& folder : entries_of(root, ".dist-info")) {
    if (auto package = record_lists(folder, relative) ? pip_package(folder) : std::nullopt)
      return package;
  }
  return std::nullopt;
}

std::optional<plan::Package> conda_owner(const std::string& root, const std::string& relative) {
  for (const std::string& record : entries_of(path_in(root, "conda-meta"), ".json")) {
    if (file_has(record, fmt::format(R"("{}")", relative)))
      return package_of_conda_record(file_name(record));
  }
  return std::nullopt;
}

std::optional<Owner> search_above(const std::string& file) {
  for (std::string root = folder_of(file); root.starts_with('/'); root = folder_of(root)) {
    const std::string relative = file.substr(root.size() + 1);
    auto package = pip_owner(root, relative);
    if (!package) package = conda_owner(root, relative);
    if (package) return Owner{*package, root};
  }
  return std::nullopt;
}

// By its text alone, so that links stay.
std::string without_dots(std::string_view path) {
  std::string plain;
  for (const std::string_view name : split(path, '/')) {
    if (name != ".") plain = name == ".." ? folder_of(plain) : fmt::format("{}/{}", plain, name);
  }
  return plain;
}

struct Known {
  std::mutex mutex;
  std::map<std::string, std::optional<Owner>> owners;
  std::map<std::string, std::optional<plan::Package>> to_reinstall;
};

constinit PerProcess<Known> known;

// A library has hundreds of modules that all fail alike.
std::optional<Owner> owner_of(const std::string& path) {
  Known& state = known.get();
  const std::lock_guard lock(state.mutex);
  if (const auto entry = state.owners.find(path); entry != state.owners.end()) return entry->second;
  const std::string real = real_path(path);
  if (real.empty()) return std::nullopt;
  // An installer may link a package's files to a store that has no records.
  const std::string given = without_dots(absolute_path(path));
  auto owner = search_above(real);
  if (!owner && given != real) owner = search_above(given);
  // Only now, so that running out of memory above is not remembered as having no owner.
  state.owners.emplace(path, owner);
  return owner;
}

bool is_nvidias_wheel(std::string_view name) {
  return name.starts_with("nvidia-") || name.starts_with("cuda-");
}

std::vector<std::string> frameworks_in(const std::string& site) {
  return paths_under(site, "{torch,paddlepaddle_gpu}-*.dist-info");
}

// Whether installing the package of this record installs `name` too.
bool brings(const std::string& dist_info, std::string_view name) {
  constexpr std::string_view kField = "Requires-Dist: ";
  const auto file = map_file(path_in(dist_info, "METADATA"));
  for (std::string_view line : split(file ? file->bytes.text() : "", '\n')) {
    if (!line.starts_with(kField)) continue;
    line.remove_prefix(kField.size());
    const std::string_view required = line.substr(0, line.find_first_of(" [<>=!~;(\r"));
    if (required == name) return true;
    // PyTorch from 2.11 pins most of NVIDIA's wheels through this one. CUDA 13's have no suffix.
    if (required == "cuda-toolkit" && name.starts_with("nvidia-") && !name.ends_with("-cu11") &&
        name.ends_with("-cu12") == (line.find("==12") != std::string_view::npos)) {
      return true;
    }
  }
  return false;
}

std::optional<plan::Package> seek_package_to_reinstall(const std::string& path) {
  auto package = package_that_brought(path);
  if (!package || package->manager != "pip" ||
      (package->name != "torch" && package->name != "torchvision" &&
       package->name != "torchaudio")) {
    return package;
  }
  const std::string root = owner_of(path)->root;
  for (const std::string& folder : paths_under(root, "vllm-*.dist-info")) {
    if (brings(folder, "torch")) return pip_package(folder);
  }
  const auto records = paths_under(root, "torch-*.dist-info");
  auto torch = records.empty() ? std::nullopt : pip_package(records[0]);
  if (!torch) return package;
  for (const std::string& folder : paths_under(root, "torch{vision,audio}-*.dist-info")) {
    if (const auto one = pip_package(folder))
      torch->companions.push_back({one->name, one->version});
  }
  return torch;
}

}  // namespace

// A record's name is NAME-VERSION-BUILD.json, and only NAME may have hyphens.
std::optional<plan::Package> package_of_conda_record(std::string_view name) {
  const std::string release(name.substr(0, name.rfind('-')));
  const std::size_t hyphen = release.rfind('-');
  if (hyphen == std::string::npos) return std::nullopt;
  return plan::Package{release.substr(0, hyphen), release.substr(hyphen + 1), "conda"};
}

std::optional<plan::Package> package_of_dist_info(std::string_view name) {
  constexpr std::string_view kEnding = ".dist-info";
  if (!name.ends_with(kEnding)) return std::nullopt;
  name.remove_suffix(kEnding.size());
  const std::size_t hyphen = name.rfind('-');
  if (hyphen == std::string_view::npos) return std::nullopt;
  std::string project = lower_case(name.substr(0, hyphen));
  std::ranges::replace(project, '_', '-');
  return plan::Package{project, std::string(name.substr(hyphen + 1)), "pip"};
}

std::optional<plan::Package> package_of(const std::string& path) {
  const auto owner = owner_of(path);
  return owner ? std::optional(owner->package) : std::nullopt;
}

std::optional<plan::Package> package_that_brought(const std::string& path) {
  const auto owner = owner_of(path);
  if (!owner) return std::nullopt;
  const std::string& name = owner->package.name;
  if (owner->package.manager == "conda") {
    const bool is_part = plan::is_nvidia_library(path) || name == "libtorch" ||
                         name == "libmagma" || name == "triton";
    const auto records = paths_under(owner->root, "conda-meta/pytorch-[0-9]*cuda*.json");
    return is_part && !records.empty() ? package_of_conda_record(file_name(records[0]))
                                       : owner->package;
  }
  if (is_nvidias_wheel(name) || name == "triton") {
    for (const std::string& folder : frameworks_in(owner->root)) {
      if (auto framework = brings(folder, name) ? pip_package(folder) : std::nullopt)
        return framework;
    }
  }
  return owner->package;
}

bool is_left_over(const std::string& path) {
  const auto owner = owner_of(path);
  if (!owner || !is_nvidias_wheel(owner->package.name) || frameworks_in(owner->root).empty())
    return false;
  return std::ranges::none_of(
      entries_of(owner->root, ".dist-info"), [&](const std::string& folder) {
        const auto other = package_of_dist_info(file_name(folder));
        return other && !is_nvidias_wheel(other->name) && brings(folder, owner->package.name);
      });
}

std::optional<plan::Package> package_to_reinstall(const std::string& path) {
  Known& state = known.get();
  std::unique_lock lock(state.mutex);
  if (const auto entry = state.to_reinstall.find(path); entry != state.to_reinstall.end())
    return entry->second;
  lock.unlock();
  const auto package = seek_package_to_reinstall(path);
  lock.lock();
  return state.to_reinstall.emplace(path, package).first->second;
}

}  // namespace gpushim::libraries
