#pragma once

#include <span>

#include "image/image.hpp"

namespace gpushim::image {

// What nvcc's generated code hands to the runtime, and the runtime to the driver.
struct Wrapper {
  static constexpr std::uint32_t kMagic = 0x466243b1;
  static constexpr std::uint32_t kLinkedVersion = 2;

  std::uint32_t magic = kMagic;
  std::uint32_t version = 1;
  const void* fatbin = nullptr;
  // In version 2 (-rdc), the fat binaries that `fatbin` was linked from, ending with a null.
  const void* const* objects = nullptr;
};

bool is_fatbin(Bytes bytes);
std::uint64_t fatbin_size(Bytes start);
Result<Container> read_fatbin(Bytes bytes);
// How far on a search for fat binaries goes from `start`. A damaged one is passed over whole, as
// reading again from inside it could take quadratic time.
std::size_t fatbin_stride(Bytes start);
// Those of a host file's .nv_fatbin section. Stops early if `visit` returns false. Passes over a
// damaged one, and returns the first damage.
template <typename Visit>
std::optional<Error> each_fatbin(Bytes section, Visit visit) {
  constexpr std::size_t kAlignment = 8;
  std::optional<Error> damage;
  while (section.size() > 0) {
    const auto container = is_fatbin(section) ? read_fatbin(section) : Error{};
    if (container && !visit(*container)) break;
    if (!container && !damage && is_fatbin(section)) damage = container.error();
    section = section.from((fatbin_stride(section) + kAlignment - 1) / kAlignment * kAlignment);
  }
  return damage;
}

// What is asked of the compiler of this PTX, such as "--fmad false".
std::string_view ptxas_options(const Image& image);

// New content for an image. It keeps the original's place in a fat binary: compiler options, flags.
struct Entry {
  Image original;
  Kind kind;
  Arch arch;
  Version ptx_version;
  std::string content;
};

// An uncompressed fat binary.
std::string write_fatbin(std::span<const Entry> entries);

}  // namespace gpushim::image
