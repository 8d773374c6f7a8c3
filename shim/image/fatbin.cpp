#include "image/fatbin.hpp"

namespace gpushim::image {
namespace {

constexpr std::uint32_t kMagic = 0xba55ed50;

struct FileHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t size;  // of what follows the header
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t format;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t packed_size;
  std::uint32_t options_offset;
  std::uint16_t minor;  // a cubin's ELF ABI
  std::uint16_t major;
  std::uint32_t sm;
  std::uint32_t name_offset;
  std::uint32_t name_size;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t unpacked_size;
};

struct OptionsPlace {
  std::uint32_t offset;
  std::uint32_t size;
};

enum : std::uint16_t { kPtxEntry = 1, kCubinEntry = 2, kLtoIrEntry = 8 };
constexpr std::uint16_t kEntryFormat = 0x101;
constexpr std::uint64_t kLinux64 = 0x11;
constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kArchLocked = 0x100000;
constexpr std::uint64_t kFamilyLocked = 0x200000;

Result<Image> read_entry(const EntryHeader& header, Bytes entry) {
  Image image{.arch = {static_cast<int>(header.sm)},
              .payload = entry.from(header.header_size),
              .unpacked_size = header.padded_size,
              .entry_header = *entry.slice(0, header.header_size)};
  if (header.kind == kPtxEntry) {
    image.kind = Kind::kPtx;
    image.ptx_version = {header.major, header.minor};
  } else if (header.kind == kCubinEntry) {
    image.kind = Kind::kCubin;
    image.elf_abi = header.minor;
  } else if (header.kind == kLtoIrEntry) {
    image.kind = Kind::kLtoIr;
  }
  if ((header.flags & kFamilyLocked) != 0) image.arch.lock = Arch::Lock::kFamily;
  if ((header.flags & kArchLocked) != 0) image.arch.lock = Arch::Lock::kArch;
  if ((header.flags & (kLz4 | kZstd)) == 0) return image;

  const auto packed = image.payload.slice(0, header.packed_size);
  if (!packed) return Error{"its compressed size is more than its size"};
  image.compression = (header.flags & kZstd) != 0 ? Compression::kZstd : Compression::kLz4;
  image.payload = *packed;
  image.unpacked_size = header.unpacked_size;
  return image;
}

template <typename T>
std::string_view bytes_of(const T& value) {
  return Bytes(&value, sizeof value).text();
}

void write_entry(std::string& out, const Entry& entry) {
  // Options and names in a PTX entry's header mean nothing for the cubin compiled from it.
  const Bytes original = entry.kind == entry.original.kind ? entry.original.entry_header : Bytes();
  EntryHeader header = original.read<EntryHeader>(0).value_or(
      EntryHeader{.format = kEntryFormat, .header_size = sizeof(EntryHeader), .flags = kLinux64});
  if (entry.kind == Kind::kPtx) {
    header.kind = kPtxEntry;
    header.major = static_cast<std::uint16_t>(entry.ptx_version.major);
    header.minor = static_cast<std::uint16_t>(entry.ptx_version.minor);
  } else if (entry.kind == Kind::kCubin) {
    constexpr std::size_t kAbiByte = 8;
    header.kind = kCubinEntry;
    header.major = 1;
    header.minor = Bytes(entry.content).read<std::uint8_t>(kAbiByte).value_or(0);
  }
  header.sm = static_cast<std::uint32_t>(entry.arch.sm);
  header.flags &= ~(kLz4 | kZstd | kArchLocked | kFamilyLocked);
  if (entry.arch.lock == Arch::Lock::kArch) header.flags |= kArchLocked;
  if (entry.arch.lock == Arch::Lock::kFamily) header.flags |= kFamilyLocked;
  header.packed_size = 0;
  header.unpacked_size = 0;
  // PTX needs a NUL at its end.
  header.padded_size = (entry.content.size() + (entry.kind == Kind::kPtx ? 8 : 7)) / 8 * 8;
  std::string tail(original.from(sizeof header).text());
  if (const std::string& options = entry.original.options;
      entry.kind == Kind::kPtx && !options.empty()) {
    const OptionsPlace place{sizeof header + sizeof place,
                             static_cast<std::uint32_t>(options.size())};
    tail =
        fmt::format("{}{}{}", bytes_of(place), options, std::string(8 - options.size() % 8, '\0'));
    header.options_offset = sizeof header;
    header.header_size = static_cast<std::uint32_t>(sizeof header + tail.size());
  }
  out += bytes_of(header);
  out += tail;
  out += entry.content;
  out.append(header.padded_size - entry.content.size(), '\0');
}

}  // namespace

bool is_fatbin(Bytes bytes) { return bytes.read<std::uint32_t>(0) == kMagic; }

std::uint64_t fatbin_size(Bytes start) {
  const auto header = start.read<FileHeader>(0);
  if (!header) return sizeof(FileHeader);
  return header->header_size + std::min(header->size, kLargestImage + 1);
}

std::size_t fatbin_stride(Bytes start) {
  const std::size_t claimed = is_fatbin(start) ? fatbin_size(start) : 0;
  return claimed > 0 && claimed <= start.size() ? claimed : sizeof kMagic;
}

Result<Container> read_fatbin(Bytes bytes) {
  const auto file = bytes.read<FileHeader>(0);
  if (!file || file->header_size < sizeof(FileHeader))
    return Error{"the fat binary's header is damaged"};
  const auto whole = bytes.slice(0, fatbin_size(bytes));
  if (!whole || file->size > kLargestImage) {
    return make_error("the fat binary is cut short or damaged: it claims {} bytes", file->size);
  }
  Container container{.fat = true, .bytes = *whole};
  for (Bytes rest = whole->from(file->header_size); rest.size() > 0;) {
    const auto fault = [&](std::string_view what) {
      return make_error("the fat binary's entry at byte {} is damaged: {}",
                        whole->size() - rest.size(), what);
    };
    const auto header = rest.read<EntryHeader>(0);
    if (!header || header->header_size < sizeof(EntryHeader))
      return fault("its header is too short");
    if (!rest.slice(header->header_size, header->padded_size)) return fault("it runs past the end");
    const Bytes entry = *rest.slice(0, header->header_size + header->padded_size);
    const auto image = read_entry(*header, entry);
    if (!image) return fault(image.error().message);
    container.images.push_back(*image);
    rest = rest.from(entry.size());
  }
  return container;
}

std::string_view ptxas_options(const Image& image) {
  if (!image.options.empty()) return image.options;
  const Bytes bytes = image.entry_header;
  const auto header = bytes.read<EntryHeader>(0);
  if (!header || header->options_offset == 0) return {};
  const auto place = bytes.read<OptionsPlace>(header->options_offset).value_or(OptionsPlace{});
  return bytes.slice(place.offset, place.size).value_or(Bytes()).string_at(0);
}

std::string write_fatbin(std::span<const Entry> entries) {
  std::string out(sizeof(FileHeader), '\0');
  for (const Entry& entry : entries) write_entry(out, entry);
  const FileHeader header{kMagic, 1, sizeof(FileHeader), out.size() - sizeof(FileHeader)};
  out.replace(0, sizeof header, bytes_of(header));
  return out;
}

}  // namespace gpushim::image
