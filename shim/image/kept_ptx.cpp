#include "image/kept_ptx.hpp"

#include <algorithm>

#include "image/elf.hpp"
#include "ptx/header.hpp"

namespace gpushim::image {
namespace {

std::optional<Image> kept_in(const Image& cubin) {
  constexpr std::size_t kHeaderWithin = 4096;
  if (cubin.kind != Kind::kCubin || cubin.compression != Compression::kNone) return std::nullopt;
  const auto elf = read_elf(cubin.payload);
  const Section* section = elf ? elf->section(".nv_debug_ptx_txt") : nullptr;
  if (section == nullptr) return std::nullopt;
  std::string start(section->content.text().substr(0, kHeaderWithin));
  std::ranges::replace(start, '\0', '\n');
  const auto header = ptx::read_header(start);
  if (!header) return std::nullopt;
  return Image{.kind = Kind::kPtx,
               .arch = header->target,
               .ptx_version = header->version,
               .payload = section->content,
               .unpacked_size = section->content.size(),
               .lines_end_in_nul = true};
}

}  // namespace

Container kept_ptx(const Container& container) {
  if (container.compilation) return {.images = {container.compilation->ptx}};
  Container kept;
  for (const Image& image : container.images) {
    if (const auto ptx = kept_in(image)) kept.images.push_back(*ptx);
  }
  return kept;
}

}  // namespace gpushim::image
