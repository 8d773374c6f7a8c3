#include "simgpu/images/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "simgpu/images/bytes.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

using gpushim::Arch;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

constexpr int kMachineCuda = 190;
constexpr int kWithoutCallingConvention = 2;  // in EI_ABIVERSION
// In st_other.
constexpr int kKernelSymbol = 0x10;
constexpr int kSpaceMask = 0xe0;
constexpr int kSharedSymbol = 0x40;
// Relocatable cubins give sections without file contents, and variables, types of their own.
constexpr uint32_t kGlobalSection = 0x70000007;
constexpr uint32_t kLocalSection = 0x70000009;
constexpr uint32_t kSharedSection = 0x7000000a;
constexpr int kCudaObject = 13;
constexpr std::string_view kLinkInput = ".simgpu.input";

enum Attribute : uint8_t {
  kMaxThreads = 0x05,
  kLockedToArch = 0x09,  // in .nv.compat
  kParameter = 0x17,
  kRegisters = 0x2f,
  kLargeParameter = 0x45,
};

struct Section {
  std::string_view name;
  Elf64_Shdr header;
  std::string_view bytes;
};

struct Record {
  uint8_t attribute;
  std::string_view value;
};

bool has_contents(const Elf64_Shdr& header) {
  const uint32_t type = header.sh_type;
  return type != SHT_NULL && type != SHT_NOBITS && type != kGlobalSection &&
         type != kLocalSection && type != kSharedSection;
}

Elf64_Ehdr read_header(std::string_view bytes) {
  const auto header = read<Elf64_Ehdr>(bytes);
  require(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == kMachineCuda &&
              header.e_shentsize == sizeof(Elf64_Shdr) && header.e_shstrndx < header.e_shnum,
          CUDA_ERROR_INVALID_IMAGE);
  return header;
}

std::vector<Section> read_sections(std::string_view bytes, const Elf64_Ehdr& header) {
  const auto table = slice(bytes, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  std::vector<Section> sections(header.e_shnum);
  for (std::size_t i = 0; i < sections.size(); ++i) {
    const auto entry = read<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr));
    sections[i].header = entry;
    if (has_contents(entry)) sections[i].bytes = slice(bytes, entry.sh_offset, entry.sh_size);
  }
  for (Section& section : sections) {
    section.name = text_at(sections[header.e_shstrndx].bytes, section.header.sh_name);
  }
  return sections;
}

std::vector<Record> read_records(std::string_view bytes) {
  constexpr uint8_t kWithPayload = 4;
  std::vector<Record> records;
  for (uint64_t offset = 0; offset < bytes.size(); offset += 4) {
    Record record{read<uint8_t>(bytes, offset + 1), slice(bytes, offset + 2, 2)};
    if (read<uint8_t>(bytes, offset) == kWithPayload) {
      record.value = slice(bytes, offset + 4, read<uint16_t>(record.value));
      offset += record.value.size();
    }
    records.push_back(record);
  }
  return records;
}

// Absent sections read as empty.
using SectionsByName = std::map<std::string_view, Section, std::less<>>;

Section named(const SectionsByName& sections, std::string_view name) {
  const auto found = sections.find(name);
  return found == sections.end() ? Section{} : found->second;
}

void read_architecture(const Elf64_Ehdr& header, const SectionsByName& sections, Cubin& cubin) {
  cubin.abi = header.e_ident[EI_ABIVERSION];
  // ptxas gives up the calling convention for a function that returns several values.
  if (cubin.abi == kWithoutCallingConvention) cubin.abi = header.e_ident[EI_OSABI] == 0x41 ? 8 : 7;
  require(cubin.abi == 7 || cubin.abi == 8, CUDA_ERROR_INVALID_IMAGE);
  bool locked = (header.e_flags & (cubin.abi == 7 ? 0x800 : 0x8)) != 0;
  cubin.arch.sm = (header.e_flags >> (cubin.abi == 7 ? 0 : 8)) & 0xff;
  if (cubin.abi == 7) {
    cubin.virtual_sm = (header.e_flags >> 16) & 0xff;
    cubin.toolkit_major = header.e_version / 10;
  }
  constexpr int kNoteDescriptor = 24;
  if (const auto note = named(sections, ".note.nv.cuver").bytes; !note.empty()) {
    cubin.virtual_sm = read<uint16_t>(note, kNoteDescriptor + 2);
  }
  if (const auto note = named(sections, ".note.nv.cuinfo").bytes; !note.empty()) {
    cubin.virtual_sm = read<uint16_t>(note, kNoteDescriptor + 2);
    cubin.toolkit_major = read<uint16_t>(note, kNoteDescriptor + 4) / 10;
  }
  for (const Record& record : read_records(named(sections, ".nv.compat").bytes)) {
    if (record.attribute == kLockedToArch && read<uint8_t>(record.value) == 1) locked = true;
  }
  if (locked) cubin.arch.lock = Arch::Lock::kArch;
}

CubinKernel read_kernel(std::string_view name, const SectionsByName& sections, const Cubin& cubin) {
  CubinKernel kernel;
  kernel.name = name;
  kernel.target_sm = cubin.virtual_sm != 0 ? cubin.virtual_sm : cubin.arch.sm;
  // From sm_90 the section starts with the kilobyte that the system reserves.
  const uint64_t shared = named(sections, fmt::format(".nv.shared.{}", name)).header.sh_size;
  kernel.static_shared_bytes = cubin.arch.sm >= 90 && shared >= 1024 ? shared - 1024 : shared;
  for (const auto& [attribute, value] :
       read_records(named(sections, fmt::format(".nv.info.{}", name)).bytes)) {
    if (attribute == kMaxThreads) {
      kernel.max_threads =
          read<uint32_t>(value) * read<uint32_t>(value, 4) * read<uint32_t>(value, 8);
    } else if (attribute == kParameter || attribute == kLargeParameter) {
      const std::size_t ordinal = read<uint16_t>(value, 4);
      const auto word = read<uint32_t>(value, 8);
      kernel.parameters.resize(std::max(kernel.parameters.size(), ordinal + 1));
      kernel.parameters[ordinal] = {read<uint16_t>(value, 6),
                                    attribute == kParameter ? word >> 18 : word & 0xffff};
    }
  }
  return kernel;
}

void read_symbols(const std::vector<Section>& sections, const SectionsByName& by_name,
                  Cubin& cubin) {
  std::map<uint32_t, int> registers;
  for (const auto& [attribute, value] : read_records(named(by_name, ".nv.info").bytes)) {
    if (attribute == kRegisters) registers[read<uint32_t>(value)] = read<uint8_t>(value, 4);
  }
  const std::string_view table = named(by_name, ".symtab").bytes;
  const std::string_view names = named(by_name, ".strtab").bytes;
  for (uint32_t index = 0; index < table.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = read<Elf64_Sym>(table, index * sizeof(Elf64_Sym));
    const std::string_view name = text_at(names, symbol.st_name);
    const bool is_defined = symbol.st_shndx != SHN_UNDEF;
    const int binding = ELF64_ST_BIND(symbol.st_info);
    if (is_defined && binding != STB_LOCAL) cubin.defined.emplace(name);
    // Dynamic shared memory is declared .extern, and nothing defines it.
    if (!is_defined && binding == STB_GLOBAL && (symbol.st_other & kSpaceMask) != kSharedSymbol) {
      cubin.undefined.emplace(name);
    }
    if (!is_defined || symbol.st_shndx >= sections.size()) continue;
    const Section& home = sections[symbol.st_shndx];
    const int type = ELF64_ST_TYPE(symbol.st_info);
    const bool constant = home.name == ".nv.constant3";
    if (type == STT_FUNC && (symbol.st_other & kKernelSymbol) != 0) {
      cubin.kernels.push_back(read_kernel(name, by_name, cubin));
      cubin.kernels.back().registers = registers[index];
    } else if ((type == STT_OBJECT || type == kCudaObject) &&
               (constant || home.name.starts_with(".nv.global"))) {
      require(symbol.st_size <= home.header.sh_size, CUDA_ERROR_INVALID_IMAGE);
      CubinVariable variable{std::string(name), symbol.st_size, "", constant};
      if (!home.bytes.empty())
        variable.initial = slice(home.bytes, symbol.st_value, symbol.st_size);
      cubin.variables.push_back(std::move(variable));
    }
  }
}

template <typename T>
std::string_view bytes_of(const T* items, std::size_t count) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

}  // namespace

std::set<std::string> Cubin::kernel_names() const {
  std::set<std::string> names;
  for (const CubinKernel& kernel : kernels) names.insert(kernel.name);
  return names;
}

std::string copy_elf(std::uintptr_t address) {
  const Elf64_Ehdr header = read_header(copy_memory(address, sizeof(Elf64_Ehdr)));
  const auto table = copy_memory(address + header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  uint64_t size = std::max<uint64_t>(header.e_shoff + table.size(),
                                     header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  for (std::size_t offset = 0; offset < table.size(); offset += sizeof(Elf64_Shdr)) {
    const auto section = read<Elf64_Shdr>(table, offset);
    if (has_contents(section)) size = std::max(size, section.sh_offset + section.sh_size);
  }
  return copy_memory(address, size);
}

Cubin read_cubin(std::string_view bytes) {
  require(is_elf(bytes), CUDA_ERROR_INVALID_IMAGE);
  const Elf64_Ehdr header = read_header(bytes);
  const std::vector<Section> sections = read_sections(bytes, header);
  Cubin cubin;
  SectionsByName by_name;
  for (const Section& section : sections) {
    by_name.emplace(section.name, section);
    if (section.name == kLinkInput) cubin.link_inputs.emplace_back(section.bytes);
  }
  read_architecture(header, by_name, cubin);
  read_symbols(sections, by_name, cubin);
  cubin.debug_ptx = named(by_name, ".nv_debug_ptx_txt").bytes;
  std::ranges::replace(cubin.debug_ptx, '\0', '\n');
  return cubin;
}

std::string write_linked_cubin(int sm, const std::vector<std::string>& inputs) {
  constexpr std::string_view kNameTable = ".shstrtab";
  std::string file(sizeof(Elf64_Ehdr), '\0');
  std::vector<Elf64_Shdr> sections(1);
  const auto add = [&](uint32_t name, uint32_t type, std::string_view contents) {
    sections.push_back(
        {.sh_name = name, .sh_type = type, .sh_offset = file.size(), .sh_size = contents.size()});
    file += contents;
    file.append(-file.size() % 8, '\0');
  };
  add(1, SHT_STRTAB, fmt::format("{}{}{}{}{}", '\0', kNameTable, '\0', kLinkInput, '\0'));
  for (const std::string& input : inputs) add(kNameTable.size() + 2, SHT_PROGBITS, input);

  const bool abi8 = sm >= 100;
  Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT}};
  header.e_ident[EI_OSABI] = abi8 ? 0x41 : 0x33;
  header.e_ident[EI_ABIVERSION] = abi8 ? 8 : 7;
  header.e_type = ET_EXEC;
  header.e_machine = kMachineCuda;
  header.e_version = EV_CURRENT;
  header.e_flags = abi8 ? 0x06000002 | sm << 8 : sm << 16 | 0x500 | sm;
  header.e_ehsize = sizeof header;
  header.e_shoff = file.size();
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = sections.size();
  header.e_shstrndx = 1;
  file.replace(0, sizeof header, bytes_of(&header, 1));
  file += bytes_of(sections.data(), sections.size());
  return file;
}

}  // namespace simgpu
