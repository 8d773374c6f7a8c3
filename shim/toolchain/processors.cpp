#include "toolchain/processors.hpp"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <climits>

#include "base/descriptor.hpp"
#include "base/text.hpp"

namespace gpushim::toolchain {
namespace {

// These files do not tell their size.
std::string kernels_text(const std::string& path) {
  std::string text(4096, '\0');
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  text.resize(std::max<ssize_t>(read(*file, text.data(), text.size()), 0));
  return std::string(trim(text));
}

// "QUOTA PERIOD", where no limit is "max" or -1.
unsigned processors_in(std::string_view limit) {
  const std::size_t space = limit.find(' ');
  const auto quota = parse_number<unsigned>(limit.substr(0, space));
  const auto period = parse_number<unsigned>(limit.substr(space + 1));
  return quota && period > 0U ? *quota / *period : UINT_MAX;
}

// In a container, the cgroup's own folder may be mounted in place of the topmost.
unsigned quota_from(const std::string& mount, std::string_view group) {
  unsigned least = UINT_MAX;
  for (;; group = group.substr(0, group.rfind('/'))) {
    const auto text = [&](const char* name) {
      return kernels_text(fmt::format("{}{}/{}", mount, group, name));
    };
    least = std::min({least, processors_in(text("cpu.max")),
                      processors_in(text("cpu.cfs_quota_us") + ' ' + text("cpu.cfs_period_us"))});
    if (!group.starts_with('/')) return least;
  }
}

}  // namespace

unsigned usable_processors(const std::string& root) {
  // One set is too small for a machine with over 1,024.
  std::vector<cpu_set_t> allowed(8);
  const std::size_t bytes = allowed.size() * sizeof allowed[0];
  unsigned count =
      sched_getaffinity(0, bytes, allowed.data()) == 0 ? CPU_COUNT_S(bytes, allowed.data()) : 1;
  const std::string groups = kernels_text(root + "/proc/self/cgroup");
  for (const std::string_view line : split(groups, '\n')) {  // NUMBER:CONTROLLERS:PATH
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(":/");
    if (second == line.npos || second == first) continue;
    const std::string_view controllers = line.substr(first + 1, second - first - 1);
    if (!controllers.empty() && std::ranges::count(split(controllers, ','), "cpu") == 0) continue;
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    count = std::min(count, quota_from(mount, line.substr(second + 1)));
  }
  return std::max(count, 1U);
}

}  // namespace gpushim::toolchain
