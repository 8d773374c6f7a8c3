#include "base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/descriptor.hpp"

namespace gpushim {
namespace {

Result<MappedFile> map_open_file(int descriptor, const std::string& path) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return system_error(path);
  if (!S_ISREG(status.st_mode)) return make_error("{}: not a regular file", path);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return MappedFile{};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return system_error(path);
  return MappedFile{Bytes(data, size), {data, [size](void* start) { munmap(start, size); }}};
}

}  // namespace

Result<MappedFile> map_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) return system_error(path);
  return map_open_file(*file, path);
}

Error system_error(std::string_view what) {
  const int code = errno;
  return make_error("{}: {}", what, std::generic_category().message(code));
}

bool make_private_folders(const std::string& path) {
  if (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST) return true;
  const std::size_t slash = path.rfind('/');
  if (errno != ENOENT || slash == 0 || slash == std::string::npos) return false;
  return make_private_folders(path.substr(0, slash)) &&
         (mkdir(path.c_str(), S_IRWXU) == 0 || errno == EEXIST);
}

std::vector<std::string> names_in(int folder) {
  const int number = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(fdopendir(number), closedir);
  const Descriptor unlisted(listing ? -1 : number);
  std::vector<std::string> names;
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr)
    names.emplace_back(entry->d_name);
  return names;
}

bool write_all(int descriptor, std::string_view text, std::optional<std::uint64_t> offset) {
  while (!text.empty()) {
    const ssize_t written =
        offset ? pwrite(descriptor, text.data(), text.size(), static_cast<off_t>(*offset))
               : write(descriptor, text.data(), text.size());
    if (written < 0 && errno != EINTR) return false;
    if (written < 0) continue;
    text.remove_prefix(static_cast<std::size_t>(written));
    if (offset) *offset += written;
  }
  return true;
}

}  // namespace gpushim
