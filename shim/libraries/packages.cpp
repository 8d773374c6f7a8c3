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

std::optional<plan::Package> pip_owner(const std::string& root, const std::string& relative) {
  for (const std::string& folder : entries_of(root, ".dist-info")) {
    // conda's Python packages have these records too, but pip must not replace them.
    if (record_lists(folder, relative) && !file_has(path_in(folder, "INSTALLER"), "conda"))
      return package_of_dist_info(file_name(folder));
  }
  return std::nullopt;
}

// A record's name is NAME-VERSION-BUILD.json, and only NAME may have hyphens.
std::optional<plan::Package> conda_owner(const std::string& root, const std::string& relative) {
  for (const std::string& record : entries_of(path_in(root, "conda-meta"), ".json")) {
    if (!file_has(record, fmt::format(R"("{}")", relative))) continue;
    const std::string_view name = file_name(record);
    const std::string release(name.substr(0, name.rfind('-')));
    const std::size_t hyphen = release.rfind('-');
    if (hyphen != std::string::npos)
      return plan::Package{release.substr(0, hyphen), release.substr(hyphen + 1), "conda"};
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

}  // namespace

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

std::optional<plan::Package> package_to_reinstall(const std::string& path) {
  const auto owner = owner_of(path);
  if (!owner) return std::nullopt;
  if (owner->package.manager != "pip" || !owner->package.name.starts_with("nvidia-"))
    return owner->package;
  // PyTorch from 2.11 pins most of them through NVIDIA's cuda-toolkit package.
  for (const std::string& folder : entries_of(owner->root, ".dist-info")) {
    const auto framework = package_of_dist_info(file_name(folder));
    if (!framework || (framework->name != "torch" && framework->name != "paddlepaddle-gpu"))
      continue;
    for (const std::string& name : {owner->package.name, std::string("cuda-toolkit")}) {
      if (file_has(path_in(folder, "METADATA"), "\nRequires-Dist: " + name)) return framework;
    }
  }
  return owner->package;
}

}  // namespace gpushim::libraries
