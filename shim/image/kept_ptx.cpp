#include "image/kept_ptx.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "image/elf.hpp"
#include "image/ptxas_options.hpp"
#include "ptx/header.hpp"

namespace gpushim::image {
namespace {

// The note ends with the command line. Without one, only keeping products and sums apart is sure to
// be right.
std::string options_of(const Elf& cubin) {
  const Section* note = cubin.section(".note.nv.tkinfo");
  const auto strings = split(note != nullptr ? note->content.text() : "", '\0');
  return strings.empty() ? "--fmad=false" : options_that_matter(strings.back());
}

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
               .lines_end_in_nul = true,
               .options = options_of(*elf)};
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
