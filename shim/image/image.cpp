#include "image/image.hpp"

#include <lz4.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <new>

#include "image/cubin.hpp"
#include "image/elf.hpp"
#include "image/fatbin.hpp"
#include "ptx/header.hpp"

namespace gpushim::image {
namespace {

Result<Container> read_ptx(Bytes bytes) {
  const Bytes text(bytes.string_at(0));
  const auto header = ptx::read_header(text.text());
  if (!header) return Error{cat("not a fat binary, a cubin or PTX: ", header.error().message)};
  const Image image{.kind = Kind::kPtx,
                    .arch = header->target,
                    .ptx_version = header->version,
                    .payload = text,
                    .unpacked_size = text.size()};
  return Container{.bytes = text, .images = {image}};
}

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
    return Error{cat("an image of ", packed.size(), " bytes claims to unpack to ", size)};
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
      return Error{cat("an image's zstd data is damaged: ", ZSTD_getErrorName(made))};
    out.resize(made);
  }
  if (out.size() != size)
    return Error{cat("an image unpacks to ", out.size(), " bytes, not ", size)};
  return out;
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
