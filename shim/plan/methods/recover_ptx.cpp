#include "base/text.hpp"
#include "image/elf.hpp"
#include "image/ptxas_options.hpp"
#include "plan/methods/method.hpp"
#include "ptx/header.hpp"

// The PTX behind machine code, which the driver does not look at: that of the compilation which
// made it, or else what line information has left in an uncompressed cubin.
namespace gpushim::plan {
namespace {

std::string with_line_ends(Bytes kept) {
  std::string text(kept.text());
  std::ranges::replace(text, '\0', '\n');
  return text;
}

// The note ends with the command line. Without one, only keeping products and sums apart is sure to
// be right.
std::string options_of(const image::Elf& cubin) {
  const image::Section* note = cubin.section(".note.nv.tkinfo");
  const auto strings = split(note != nullptr ? note->content.text() : "", '\0');
  return strings.empty() ? "--fmad=false" : image::options_that_matter(strings.back());
}

std::optional<image::Image> kept_in(const image::Image& cubin) {
  constexpr std::size_t kHeaderWithin = 4096;
  if (cubin.kind != image::Kind::kCubin || cubin.compression != image::Compression::kNone)
    return std::nullopt;
  const auto elf = image::read_elf(cubin.payload);
  const image::Section* section = elf ? elf->section(".nv_debug_ptx_txt") : nullptr;
  if (section == nullptr) return std::nullopt;
  const std::string start = with_line_ends(Bytes(section->content.text().substr(0, kHeaderWithin)));
  const auto header = ptx::read_header(start);
  if (!header) return std::nullopt;
  return image::Image{.kind = image::Kind::kPtx,
                      .arch = header->target,
                      .ptx_version = header->version,
                      .payload = section->content,
                      .unpacked_size = section->content.size(),
                      .read = with_line_ends,
                      .options = options_of(*elf)};
}

image::Container kept_ptx(const image::Container& container, const Machine& machine) {
  if (!machine.allowed.ptx) return {};
  if (container.compilation) return {.images = {container.compilation->ptx}};
  image::Container kept;
  for (const image::Image& image : container.images) {
    if (const auto ptx = kept_in(image)) kept.images.push_back(*ptx);
  }
  return kept;
}

}  // namespace

extern constinit const MethodRow kRecoverPtxRow{.name = method::kRecoverPtx, .find_code = kept_ptx};

}  // namespace gpushim::plan
