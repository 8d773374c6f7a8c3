#include "base/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/text.hpp"

namespace gpushim {
namespace {

Result<MappedFile> map_open_file(int descriptor, const std::string& path) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return system_error(path);
  if (!S_ISREG(status.st_mode)) return Error{cat(path, ": not a regular file")};
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return MappedFile{};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return system_error(path);
  return MappedFile{Bytes(data, size), {data, [size](void* start) { munmap(start, size); }}};
}

}  // namespace

Result<MappedFile> map_file(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return system_error(path);
  auto mapped = map_open_file(descriptor, path);
  close(descriptor);
  return mapped;
}

Error system_error(std::string_view what) {
  const int code = errno;
  return Error{cat(what, ": ", std::generic_category().message(code))};
}

bool make_private_folders(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return true;
  const std::size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) return false;
  return make_private_folders(path.substr(0, slash)) &&
         (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST);
}

bool write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) text.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

}  // namespace gpushim
