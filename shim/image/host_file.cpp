#include "image/host_file.hpp"

#include <cstddef>
#include <map>

#include "image/fatbin.hpp"
#include "image/string_table.hpp"

namespace gpushim::image {
namespace {

// From the address of each linked module's pointer to its value.
std::map<std::uint64_t, std::uint64_t> linked_pointers(const Elf& elf, const Section& wrappers) {
  std::map<std::uint64_t, std::uint64_t> pointers;
  for (std::size_t at = 0; const auto one = wrappers.content.read<Wrapper>(at); at += sizeof *one) {
    if (one->version == Wrapper::kLinkedVersion) {
      pointers[wrappers.address + at + offsetof(Wrapper, fatbin)] =
          reinterpret_cast<std::uintptr_t>(one->fatbin);
    }
  }
  // A library's pointers stand in its relocations, and some linkers leave them out of the data.
  const Section* table = pointers.empty() ? nullptr : elf.section(".rela.dyn");
  const Bytes relocations = table != nullptr ? table->content : Bytes();
  for (std::size_t at = 0; const auto one = relocations.read<Elf64_Rela>(at); at += sizeof *one) {
    const auto pointer = pointers.find(one->r_offset);
    if (pointer != pointers.end() && pointer->second == 0) pointer->second = one->r_addend;
  }
  return pointers;
}

}  // namespace

Result<Dynamic> read_dynamic(Bytes file, const Elf& elf) {
  const Section* table = elf.section(".dynamic");
  const Section* strings = elf.section(".dynstr");
  if (table == nullptr || strings == nullptr) return Error{"the ELF file has no dynamic section"};
  StringTable names(strings->content, file, "library names");
  Dynamic dynamic;
  for (std::size_t at = 0; const auto entry = table->content.read<Elf64_Dyn>(at);
       at += sizeof *entry) {
    const auto tag = entry->d_tag;
    if (tag == DT_NULL) break;
    const bool is_path = tag == DT_RUNPATH || (tag == DT_RPATH && dynamic.run_path.empty());
    if (tag != DT_SONAME && tag != DT_NEEDED && !is_path) continue;
    const auto name = names.at(entry->d_un.d_val);
    if (!name) return name.error();
    if (tag == DT_SONAME) dynamic.soname = *name;
    if (tag == DT_NEEDED) dynamic.needed.push_back(*name);
    if (is_path) {
      dynamic.run_path = *name;
      dynamic.is_rpath = tag == DT_RPATH;
    }
  }
  return dynamic;
}

const Section* fatbin_section(const Elf& elf) { return elf.section(".nv_fatbin"); }

std::optional<Error> each_module(const Elf& elf,
                                 const std::function<bool(const Container&, bool)>& visit) {
  const auto walk = [&](const Section* section, bool relocatable) {
    return each_fatbin(section != nullptr ? section->content : Bytes(),
                       [&](const Container& module) { return visit(module, relocatable); });
  };
  const auto damage = walk(fatbin_section(elf), false);
  const auto later = walk(elf.section("__nv_relfatbin"), true);
  return damage ? damage : later;
}

std::set<const char*> linked_modules(const Elf& elf) {
  const Section* wrappers = elf.section(".nvFatBinSegment");
  const Section* modules = fatbin_section(elf);
  std::set<const char*> linked;
  if (wrappers == nullptr || modules == nullptr) return linked;
  // An object file has no addresses yet, and the one module of its device link.
  for (const auto& [place, address] : linked_pointers(elf, *wrappers))
    linked.insert(modules->content.from(address - modules->address).text().data());
  return linked;
}

std::string build_id_in(Bytes notes, std::uint64_t alignment) {
  const auto aligned = [&](std::uint64_t size) { return (size + alignment - 1) & -alignment; };
  for (std::uint64_t at = 0; const auto note = notes.read<Elf64_Nhdr>(at);) {
    const std::uint64_t content = aligned(at + sizeof *note + note->n_namesz);
    const auto id = notes.slice(content, note->n_descsz);
    if (id && note->n_type == NT_GNU_BUILD_ID && notes.string_at(at + sizeof *note) == "GNU") {
      std::string digits;
      for (const unsigned char byte : id->text()) digits += fmt::format("{:02x}", byte);
      return digits;
    }
    at = aligned(content + note->n_descsz);
  }
  return {};
}

}  // namespace gpushim::image
