#include "cache/failed_checks.hpp"

#include <fcntl.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/per_process.hpp"
#include "cache/digest.hpp"

namespace gpushim::cache {
namespace {

constexpr std::size_t kLargestList = 16 << 20;

struct FamiliesByGpu {
  std::mutex mutex;
  std::map<std::string, std::vector<std::string>> by_name;
};

constinit PerProcess<FamiliesByGpu> families_by_gpu;

}  // namespace

std::string failed_checks_path(const real::Device& device, Version driver) {
  const std::string site = own_site();
  if (site.empty()) return {};
  const Digest key = key_for(fmt::format("{} {} {}", device.name, device.sm, driver.text()));
  return fmt::format("{}/selftest/sm_{}-{:016x}.txt", folder_of(site), device.sm, key.low);
}

// A line has the family, a space and the check.
std::vector<FailedCheck> read_failed_checks(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const std::string text = file ? file.content(kLargestList).value_or("") : "";
  std::vector<FailedCheck> checks;
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view family = line.substr(0, line.find(' '));
    checks.push_back({std::string(family), std::string(trim(line.substr(family.size())))});
  }
  return checks;
}

std::optional<Error> write_failed_checks(const std::string& path,
                                         const std::vector<FailedCheck>& checks) {
  if (checks.empty()) {
    if (unlink(path.c_str()) == 0 || errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    return system_error(path);
  }
  if (path.empty()) return Error{"neither HOME nor XDG_DATA_HOME names a folder"};
  std::string text;
  for (const auto& [family, check] : checks) text += fmt::format("{} {}\n", family, check);
  if (!make_private_folders(folder_of(path))) return system_error(folder_of(path));
  const std::string draft = fmt::format("{}.{}", path, getpid());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (file && write_all(*file, text) && std::rename(draft.c_str(), path.c_str()) == 0)
    return std::nullopt;
  Error error = system_error(path);
  unlink(draft.c_str());
  return error;
}

const std::vector<std::string>& failed_families(const real::Device& device) {
  // This may wait for the loader, so no lock is held.
  const Version driver = real::driver_version().value_or(Version{});
  FamiliesByGpu& known = families_by_gpu.get();
  const std::lock_guard lock(known.mutex);
  if (const auto found = known.by_name.find(device.name); found != known.by_name.end())
    return found->second;
  std::vector<std::string> families;
  if (secure_getenv(kSelftestVariable) == nullptr) {
    for (FailedCheck& failed : read_failed_checks(failed_checks_path(device, driver)))
      families.push_back(std::move(failed.family));
  }
  return known.by_name.emplace(device.name, std::move(families)).first->second;
}

}  // namespace gpushim::cache
