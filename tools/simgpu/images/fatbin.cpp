#include "simgpu/images/fatbin.hpp"

#include <lz4.h>
#include <zstd.h>

#include "simgpu/images/bytes.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

using gpushim::Arch;

struct Header {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t size;
};

struct EntryHeader {
  FatbinEntry::Kind kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t packed_size;
  std::uint32_t options_offset;
  std::uint16_t minor;
  std::uint16_t major;
  std::uint32_t sm;
  std::uint64_t name;
  std::uint64_t flags;
  std::uint64_t unused;
  std::uint64_t unpacked_size;
};
static_assert(sizeof(EntryHeader) == 64);

enum Flag { kLz4 = 0x2000, kZstd = 0x8000, kArchLocked = 0x100000, kFamilyLocked = 0x200000 };

constexpr std::uint64_t kLargestImage = 1 << 30;

Header read_fatbin_header(std::string_view bytes) {
  const auto header = read<Header>(bytes);
  require(is_fatbin(bytes) && header.version == 1 && header.header_size >= sizeof header,
          CUDA_ERROR_INVALID_IMAGE);
  return header;
}

}  // namespace

std::string FatbinEntry::unpack() const {
  std::string out(payload);
  if (packing != Packing::kNone) {
    require(unpacked_size <= kLargestImage && payload.size() <= kLargestImage,
            CUDA_ERROR_INVALID_IMAGE);
    out.resize(unpacked_size);
    const std::size_t size =
        packing == Packing::kLz4
            ? LZ4_decompress_safe(payload.data(), out.data(), payload.size(), out.size())
            : ZSTD_decompress(out.data(), out.size(), payload.data(), payload.size());
    require(size == out.size(), CUDA_ERROR_INVALID_IMAGE);
  }
  if (kind == Kind::kPtx) out.resize(std::strlen(out.c_str()));
  return out;
}

std::string copy_fatbin(std::uintptr_t address) {
  const Header header = read_fatbin_header(copy_memory(address, sizeof(Header)));
  return copy_memory(address, header.header_size + header.size);
}

std::vector<FatbinEntry> read_fatbin(std::string_view bytes) {
  const Header fatbin = read_fatbin_header(bytes);
  std::vector<FatbinEntry> entries;
  for (auto rest = slice(bytes, fatbin.header_size, fatbin.size); !rest.empty();) {
    const auto header = read<EntryHeader>(rest);
    require(header.header_size >= sizeof header, CUDA_ERROR_INVALID_IMAGE);
    FatbinEntry entry{.kind = header.kind, .arch = {static_cast<int>(header.sm)}};
    if ((header.flags & kArchLocked) != 0) entry.arch.lock = Arch::Lock::kArch;
    if ((header.flags & kFamilyLocked) != 0) entry.arch.lock = Arch::Lock::kFamily;
    entry.payload = slice(rest, header.header_size, header.padded_size);
    if ((header.flags & (kLz4 | kZstd)) != 0) {
      using Packing = FatbinEntry::Packing;
      entry.packing = (header.flags & kZstd) != 0 ? Packing::kZstd : Packing::kLz4;
      entry.payload = slice(entry.payload, 0, header.packed_size);
      entry.unpacked_size = header.unpacked_size;
    }
    if (header.kind == FatbinEntry::Kind::kPtx && header.options_offset != 0) {
      const auto place = read<std::array<std::uint32_t, 2>>(slice(rest, header.options_offset, 8));
      entry.options = slice(rest, place[0], place[1]);
    }
    entries.push_back(entry);
    rest.remove_prefix(header.header_size + header.padded_size);
  }
  return entries;
}

}  // namespace simgpu
