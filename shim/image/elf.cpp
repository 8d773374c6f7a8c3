#include "image/elf.hpp"

#include <algorithm>

#include "image/string_table.hpp"

namespace gpushim::image {
namespace {

std::uint64_t end_of(std::uint64_t offset, std::uint64_t size) {
  return offset + size < offset ? UINT64_MAX : offset + size;
}

std::optional<Elf64_Shdr> section_header(Bytes bytes, const Elf64_Ehdr& header,
                                         std::uint64_t index) {
  return bytes.read<Elf64_Shdr>(end_of(header.e_shoff, index * sizeof(Elf64_Shdr)));
}

// A count too large for the header's field stands in the first section's size.
std::uint64_t section_count(Bytes bytes, const Elf64_Ehdr& header) {
  if (header.e_shnum != 0 || header.e_shoff == 0) return header.e_shnum;
  const auto first = section_header(bytes, header, 0);
  return first ? std::clamp<std::uint64_t>(first->sh_size, 1, UINT32_MAX) : 1;
}

// Besides .bss, a relocatable cubin's shared, local and zeroed variables take no room in the file.
bool has_content(const Elf64_Shdr& section) {
  constexpr Elf64_Word kCudaGlobal = 0x70000007;
  constexpr Elf64_Word kCudaLocal = 0x70000009;
  constexpr Elf64_Word kCudaShared = 0x7000000a;
  constexpr Elf64_Word kCudaReservedShared = 0x70000015;
  const Elf64_Word type = section.sh_type;
  return type != SHT_NULL && type != SHT_NOBITS && type != kCudaGlobal && type != kCudaLocal &&
         type != kCudaShared && type != kCudaReservedShared;
}

}  // namespace

const Section* Elf::section(std::string_view name) const {
  const auto found = std::ranges::find(sections, name, &Section::name);
  return found != sections.end() ? &*found : nullptr;
}

bool is_elf(Bytes bytes) { return bytes.text().starts_with(ELFMAG); }

std::uint64_t elf_size(Bytes start) {
  const auto header = start.read<Elf64_Ehdr>(0);
  if (!header) return sizeof(Elf64_Ehdr);
  const std::uint64_t count = section_count(start, *header);
  std::uint64_t size = std::max({std::uint64_t{sizeof(Elf64_Ehdr)},
                                 end_of(header->e_shoff, count * sizeof(Elf64_Shdr)),
                                 end_of(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr))});
  for (std::uint64_t index = 0; index < count; ++index) {
    const auto section = section_header(start, *header, index);
    if (!section) break;
    if (has_content(*section)) size = std::max(size, end_of(section->sh_offset, section->sh_size));
  }
  return size;
}

Result<Elf> read_elf(Bytes bytes) {
  const auto header = bytes.read<Elf64_Ehdr>(0);
  if (!is_elf(bytes) || !header) return Error{"the ELF header is missing or cut short"};
  if (header->e_ident[EI_CLASS] != ELFCLASS64) return Error{"the ELF file is not a 64-bit one"};
  const std::uint64_t size = elf_size(bytes);
  if (size > bytes.size()) {
    return make_error("the ELF file is cut short or damaged: it claims {} bytes", size);
  }
  Elf elf{*header, {}};
  const std::uint64_t count = section_count(bytes, *header);
  if (count == 0) return elf;
  const std::uint64_t names_index = header->e_shstrndx == SHN_XINDEX
                                        ? section_header(bytes, *header, 0)->sh_link
                                        : header->e_shstrndx;
  if (names_index >= count) return Error{"the ELF file's table of section names is missing"};
  const auto content = [&](const Elf64_Shdr& section) {
    return has_content(section) ? *bytes.slice(section.sh_offset, section.sh_size) : Bytes();
  };
  StringTable names(content(*section_header(bytes, *header, names_index)), *bytes.slice(0, size),
                    "section names");
  for (std::uint64_t index = 0; index < count; ++index) {
    const Elf64_Shdr section = *section_header(bytes, *header, index);
    const auto name = names.at(section.sh_name);
    if (!name) return name.error();
    elf.sections.push_back({*name, content(section), section.sh_addr});
  }
  return elf;
}

}  // namespace gpushim::image
