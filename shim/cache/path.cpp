#include "cache/path.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

#include "base/files.hpp"
#include "base/text.hpp"

namespace gpushim::cache {

Result<Descriptor> open_cache_folder(const std::string& path, bool make) {
  constexpr int kMostLinks = 40;
  constexpr int kFlags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  Descriptor here(open(".", kFlags));
  std::string rest = path;
  for (int links = 0; !rest.empty();) {
    const std::string name = rest[0] == '/' ? "/" : rest.substr(0, rest.find('/'));
    rest.erase(0, rest.find_first_not_of('/', name.size()));
    Descriptor next(openat(*here, name.c_str(), kFlags));
    if (!next && errno == ENOENT && make &&
        (mkdirat(*here, name.c_str(), S_IRWXU) == 0 || errno == EEXIST))
      next = Descriptor(openat(*here, name.c_str(), kFlags));
    const auto status = next ? next.status() : std::nullopt;
    if (!status) return system_error(path);
    if (S_ISDIR(status->st_mode)) {
      here = std::move(next);
      continue;
    }
    if (!S_ISLNK(status->st_mode) || ++links > kMostLinks) {
      errno = S_ISLNK(status->st_mode) ? ELOOP : ENOTDIR;
      return system_error(path);
    }
    if (status->st_uid != geteuid() && status->st_uid != 0)
      return make_error("{}: {} is another user's link", path, name);
    std::array<char, PATH_MAX> target{};
    if (readlinkat(*next, "", target.data(), target.size() - 1) < 0) return system_error(path);
    rest = fmt::format("{}/{}", target.data(), rest);
  }
  return here;
}

}  // namespace gpushim::cache
