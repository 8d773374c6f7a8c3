#include "common/device_code.hpp"

#include <sys/mman.h>

#include "base/page.hpp"
#include "image/elf.hpp"
#include "image/fatbin.hpp"

namespace gpushim::command {
namespace {

std::optional<Error> collect(const image::Elf& elf, std::string_view name,
                             std::vector<image::Container>& found) {
  const image::Section* section = elf.section(name);
  if (section == nullptr) return std::nullopt;
  return image::each_fatbin(section->content, [&](const image::Container& container) {
    found.push_back(container);
    release_pages(container.bytes);
    return true;
  });
}

}  // namespace

void release_pages(Bytes mapped) {
  const auto start = reinterpret_cast<std::uintptr_t>(mapped.text().data());
  madvise(reinterpret_cast<void*>(start - start % kPage), mapped.size() + start % kPage,
          MADV_DONTNEED);
}

Result<DeviceCode> device_code_in(const MappedFile& file) {
  if (image::is_elf(file.bytes)) {
    const auto elf = image::read_elf(file.bytes);
    if (!elf) return elf.error();
    if (elf->header.e_machine != image::kCudaMachine) {
      DeviceCode code{file};
      if (const auto damage = collect(*elf, ".nv_fatbin", code.modules)) return *damage;
      if (const auto damage = collect(*elf, "__nv_relfatbin", code.objects)) return *damage;
      return code;
    }
  }
  const auto container = image::read_container(file.bytes);
  if (!container) return container.error();
  return DeviceCode{file, {*container}};
}

Result<DeviceCode> read_device_code(const std::string& path) {
  const auto file = map_file(path);
  if (!file) return file.error();
  auto code = device_code_in(*file);
  if (!code) return Error{cat(path, ": ", code.error().message)};
  return code;
}

}  // namespace gpushim::command
