#include "image/relabel.hpp"

#include <cstddef>
#include <unordered_map>

#include "image/elf.hpp"

namespace gpushim::image {
namespace {

// In st_other.
constexpr std::uint8_t kManagedSymbol = 0x04;
constexpr std::uint8_t kKernelSymbol = 0x10;

// Where in the file the two architectures are, each in one byte.
struct Labels {
  std::size_t real_at;
  std::size_t virtual_at;
};

Labels labels_of(Bytes cubin, const Elf& elf) {
  constexpr std::size_t kFlags = offsetof(Elf64_Ehdr, e_flags);
  constexpr std::size_t kInNote = 26;
  if (elf.header.e_ident[EI_ABIVERSION] < 8) return {kFlags, kFlags + 2};
  for (const char* name : {".note.nv.cuinfo", ".note.nv.cuver"}) {
    const Section* note = elf.section(name);
    if (note != nullptr && note->content.size() > kInNote)
      return {kFlags + 1, note->content.text().data() - cubin.text().data() + kInNote};
  }
  return {kFlags + 1, kFlags + 1};
}

// Shared memory takes no room in the file, so only the section's header has its size.
std::unordered_map<std::string_view, std::uint64_t> shared_sizes(Bytes cubin, const Elf& elf) {
  constexpr std::string_view kPrefix = ".nv.shared.";
  std::unordered_map<std::string_view, std::uint64_t> sizes;
  for (std::size_t i = 0; i < elf.sections.size(); ++i) {
    const std::string_view name = elf.sections[i].name;
    const auto header = cubin.read<Elf64_Shdr>(elf.header.e_shoff + i * sizeof(Elf64_Shdr));
    if (header && name.starts_with(kPrefix)) sizes[name.substr(kPrefix.size())] = header->sh_size;
  }
  return sizes;
}

}  // namespace

Result<CubinCode> read_cubin_code(Bytes cubin) {
  const auto elf = read_elf(cubin);
  if (!elf) return elf.error();
  const Section* symbols = elf->section(".symtab");
  const Section* names = elf->section(".strtab");
  if (symbols == nullptr || names == nullptr) return Error{"the cubin has no table of symbols"};
  auto shared = shared_sizes(cubin, *elf);
  CubinCode code{.virtual_sm = *cubin.read<std::uint8_t>(labels_of(cubin, *elf).virtual_at)};
  std::uint64_t named = 0;
  std::uint32_t index = 0;
  for (; const auto symbol = symbols->content.read<Elf64_Sym>(index * sizeof(Elf64_Sym)); ++index) {
    const std::string_view name = names->content.string_at(symbol->st_name);
    // Names that overlap could make this loop take quadratic time.
    named += name.size();
    if (named > 8 * cubin.size())
      return Error{"the cubin's symbol names are over 8 times its size"};
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC) {
      code.has_managed_variables |= (symbol->st_other & kManagedSymbol) != 0;
      continue;
    }
    code.launches_kernels |= name.find("LaunchDevice") != std::string_view::npos;
    // A function that only one kernel calls lies further on in that kernel's section.
    if (symbol->st_shndx != SHN_UNDEF && symbol->st_value == 0)
      code.functions.push_back(
          {name, index, (symbol->st_other & kKernelSymbol) != 0, shared[name]});
  }
  return code;
}

Result<std::string> relabel(std::string cubin, int sm) {
  const auto elf = read_elf(Bytes(cubin));
  if (!elf) return elf.error();
  const Labels labels = labels_of(Bytes(cubin), *elf);
  // No compiler writes a virtual architecture above the real one.
  const int virtual_sm = static_cast<std::uint8_t>(cubin[labels.virtual_at]);
  cubin[labels.virtual_at] = static_cast<char>(std::min(virtual_sm, sm));
  cubin[labels.real_at] = static_cast<char>(sm);
  return cubin;
}

}  // namespace gpushim::image
