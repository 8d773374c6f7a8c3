#include "image/container.hpp"

#include "image/cubin.hpp"
#include "image/elf.hpp"
#include "image/fatbin.hpp"
#include "ptx/header.hpp"

namespace gpushim::image {

namespace {

Result<Container> read_ptx(Bytes bytes) {
  const Bytes text(bytes.string_at(0));
  const auto header = ptx::read_header(text.text());
  if (!header) return make_error("not a fat binary, a cubin or PTX: {}", header.error().message);
  const Image image{.kind = Kind::kPtx,
                    .arch = header->target,
                    .ptx_version = header->version,
                    .payload = text,
                    .unpacked_size = text.size()};
  return Container{.bytes = text, .images = {image}};
}

}  // namespace

Result<Container> read_container(Bytes bytes) {
  if (is_fatbin(bytes)) return read_fatbin(bytes);
  if (!is_elf(bytes)) return read_ptx(bytes);
  const auto image = read_cubin(bytes);
  if (!image) return image.error();
  return Container{.bytes = image->payload, .images = {*image}};
}

std::uint64_t claimed_size(Bytes start) {
  if (is_fatbin(start)) return fatbin_size(start);
  return is_elf(start) ? elf_size(start) : 0;
}

}  // namespace gpushim::image
