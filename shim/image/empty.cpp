#include "image/empty.hpp"

#include <algorithm>

#include "image/elf.hpp"
#include "ptx/header.hpp"

namespace gpushim::image {
namespace {

bool is_without_code(const Image& image) {
  constexpr std::uint64_t kLargestEmptyImage = 16 << 10;
  if (image.kind != Kind::kPtx && image.kind != Kind::kCubin) return image.kind != Kind::kLtoIr;
  const auto bytes = image.unpacked_size <= kLargestEmptyImage ? unpack(image) : Error{};
  if (!bytes) return false;
  if (image.kind == Kind::kPtx) {
    return ptx::read_header(*bytes) && bytes->find(".entry") == std::string::npos &&
           bytes->find(".func") == std::string::npos;
  }
  const auto elf = read_elf(Bytes(*bytes));
  return elf && std::ranges::none_of(elf->sections, [](const Section& section) {
           return section.name.starts_with(".text.");
         });
}

}  // namespace

bool has_no_code(const Container& container) {
  return std::ranges::all_of(container.images, is_without_code);
}

}  // namespace gpushim::image
