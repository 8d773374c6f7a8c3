#include "device_code.hpp"

#include "image/elf.hpp"
#include "image/fatbin.hpp"

namespace gpushim::command {
namespace {

std::vector<image::Container> containers_in(const image::Elf& elf, std::string_view name) {
  std::vector<image::Container> found;
  if (const image::Section* section = elf.section(name)) {
    image::each_fatbin(section->content, [&](const image::Container& container) {
      found.push_back(container);
      return true;
    });
  }
  return found;
}

}  // namespace

Result<DeviceCode> read_device_code(const std::string& path) {
  const auto file = map_file(path);
  if (!file) return file.error();
  if (image::is_elf(file->bytes)) {
    const auto elf = image::read_elf(file->bytes);
    if (!elf) return Error{cat(path, ": ", elf.error().message)};
    if (elf->header.e_machine != EM_CUDA) {
      return DeviceCode{*file, containers_in(*elf, ".nv_fatbin"),
                        containers_in(*elf, "__nv_relfatbin")};
    }
  }
  const auto container = image::read_container(file->bytes);
  if (!container) return Error{cat(path, ": ", container.error().message)};
  return DeviceCode{*file, {*container}};
}

}  // namespace gpushim::command
