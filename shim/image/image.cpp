#include "image/image.hpp"

#include <lz4.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <new>

namespace gpushim::image {
namespace {

bool zstd_frame_disagrees(const Image& image) {
  const std::string_view packed = image.payload.text();
  if (image.compression != Compression::kZstd ||
      ZSTD_findFrameCompressedSize(packed.data(), packed.size()) != packed.size()) {
    return false;
  }
  const auto stated = ZSTD_getFrameContentSize(packed.data(), packed.size());
  return stated != ZSTD_CONTENTSIZE_UNKNOWN && stated != image.unpacked_size;
}

Result<std::string> decompress(const Image& image) {
  const std::string_view packed = image.payload.text();
  const std::uint64_t size = image.unpacked_size;
  // What neither format can reach, so that a wrong size is refused before its memory is taken.
  const std::uint64_t most = packed.size() * (image.compression == Compression::kLz4 ? 255 : 32768);
  if (size > std::min(kLargestImage, most) || zstd_frame_disagrees(image)) {
    return make_error("an image of {} bytes claims to unpack to {}", packed.size(), size);
  }
  std::string out(size, '\0');
  if (image.compression == Compression::kLz4) {
    const int made = LZ4_decompress_safe(packed.data(), out.data(), static_cast<int>(packed.size()),
                                         static_cast<int>(size));
    if (made < 0) return Error{"an image's LZ4 data is damaged"};
    out.resize(static_cast<std::size_t>(made));
  } else {
    const std::size_t made = ZSTD_decompress(out.data(), size, packed.data(), packed.size());
    if (ZSTD_getErrorCode(made) == ZSTD_error_memory_allocation) throw std::bad_alloc();
    if (ZSTD_isError(made) != 0)
      return make_error("an image's zstd data is damaged: {}", ZSTD_getErrorName(made));
    out.resize(made);
  }
  if (out.size() != size)
    return make_error("an image unpacks to {} bytes, not {}", out.size(), size);
  return out;
}

}  // namespace

Result<std::string> unpack(const Image& image) {
  if (image.read != nullptr) return image.read(image.payload);
  auto out = image.compression == Compression::kNone ? std::string(image.payload.text())
                                                     : decompress(image);
  if (out && image.kind == Kind::kPtx) out->resize(std::min(out->find('\0'), out->size()));
  return out;
}

std::string_view kind_name(Kind kind) {
  switch (kind) {
    case Kind::kPtx:
      return "ptx";
    case Kind::kCubin:
      return "cubin";
    case Kind::kLtoIr:
      return "ltoir";
    case Kind::kOther:
      break;
  }
  return "other";
}

}  // namespace gpushim::image
