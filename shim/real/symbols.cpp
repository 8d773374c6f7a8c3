#include "real/symbols.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <utility>

#include "processor/processor.hpp"

namespace gpushim::real {
namespace {

constexpr Elf64_Half kVersionIndex = 0x7fff;
constexpr Elf64_Half kNotDefault = 0x8000;

template <typename To>
const To* after(const void* start, std::size_t bytes) {
  return reinterpret_cast<const To*>(static_cast<const char*>(start) + bytes);
}

// Version records are chained by their distance, which is 0 in the last one.
template <typename T>
const T* next_record(const T* record, Elf64_Word distance) {
  return distance == 0 ? nullptr : after<T>(record, distance);
}

std::uint32_t gnu_hash(const char* name) {
  std::uint32_t hash = 5381;
  for (; *name != 0; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

std::uint32_t sysv_hash(const char* name) {
  std::uint32_t hash = 0;
  for (; *name != 0; ++name) {
    hash = (hash << 4) + static_cast<unsigned char>(*name);
    hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
  }
  return hash;
}

bool is_weak_import(const Elf64_Sym& symbol) {
  return symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
}

}  // namespace

bool same_name(const char* left, const char* right) {
  for (; *left != 0 && *left == *right; ++left) ++right;
  return *left == *right;
}

Elf64_Xword Symbols::value(Elf64_Sxword tag) const {
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader turns some of these offsets into addresses and leaves others.
template <typename T>
const T* Symbols::table(Elf64_Sxword tag) const {
  const Elf64_Xword at = value(tag);
  return at == 0 ? nullptr : reinterpret_cast<const T*>(at < base_ ? at + base_ : at);
}

Symbols::Symbols(std::uintptr_t base, const Elf64_Dyn* dynamic)
    : base_(base),
      dynamic_(dynamic),
      symbols_(table<Elf64_Sym>(DT_SYMTAB)),
      strings_(table<char>(DT_STRTAB)) {}

bool Symbols::defines(std::uint32_t index, const char* name, const char* version) const {
  const Elf64_Sym& symbol = symbols_[index];
  if (symbol.st_shndx == SHN_UNDEF || !same_name(strings_ + symbol.st_name, name)) return false;
  const auto* versions = table<Elf64_Half>(DT_VERSYM);
  if (versions == nullptr || (versions[index] & kVersionIndex) <= VER_NDX_GLOBAL) return true;
  if (version == nullptr) return (versions[index] & kNotDefault) == 0;
  for (const auto* record = table<Elf64_Verdef>(DT_VERDEF); record != nullptr;
       record = next_record(record, record->vd_next)) {
    if (record->vd_ndx == (versions[index] & kVersionIndex)) {
      return same_name(strings_ + after<Elf64_Verdaux>(record, record->vd_aux)->vda_name, version);
    }
  }
  return false;
}

std::uint32_t Symbols::find_index(const char* name, const char* version) const {
  if (const auto* header = table<std::uint32_t>(DT_GNU_HASH); header != nullptr && header[0] > 0) {
    const std::uint32_t* buckets = header + 4 + 2 * header[2];
    const std::uint32_t* chains = buckets + header[0];
    const std::uint32_t hash = gnu_hash(name);
    for (std::uint32_t index = buckets[hash % header[0]]; index != 0; ++index) {
      const std::uint32_t link = chains[index - header[1]];
      if ((link | 1) == (hash | 1) && defines(index, name, version)) return index;
      if ((link & 1) != 0) break;
    }
  } else if (const auto* old = table<std::uint32_t>(DT_HASH); old != nullptr && old[0] > 0) {
    const std::uint32_t* chains = old + 2 + old[0];
    for (auto index = old[2 + sysv_hash(name) % old[0]]; index != 0; index = chains[index]) {
      if (defines(index, name, version)) return index;
    }
  }
  return 0;
}

const Elf64_Sym* Symbols::entry(const char* name, const char* version) const {
  const std::uint32_t index = symbols_ == nullptr ? 0 : find_index(name, version);
  return index == 0 ? nullptr : &symbols_[index];
}

void* Symbols::find(const char* name, const char* version) const {
  const Elf64_Sym* symbol = entry(name, version);
  if (symbol == nullptr) return nullptr;
  const std::uintptr_t address = base_ + symbol->st_value;
  if (ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) {
    // On Arm a resolver is told what the processor can do.
    return reinterpret_cast<void* (*)(std::uint64_t)>(address)(getauxval(AT_HWCAP));
  }
  return reinterpret_cast<void*>(address);
}

std::string_view Symbols::soname() const {
  const Elf64_Xword at = value(DT_SONAME);
  return at == 0 ? "" : strings_ + at;
}

std::vector<std::string_view> Symbols::needed() const {
  std::vector<std::string_view> names;
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED) names.emplace_back(strings_ + entry->d_un.d_val);
  }
  return names;
}

template <typename Visit>
void Symbols::each_relocation(Visit visit) const {
  for (const auto& [start, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const std::span all(table<Elf64_Rela>(start), value(size) / sizeof(Elf64_Rela));
    // Relative relocations come first, and PyTorch has a million of them.
    for (const Elf64_Rela& relocation : all.subspan(start == DT_RELA ? value(DT_RELACOUNT) : 0)) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if (type == processor::kCallRelocation || type == processor::kTableRelocation ||
          type == processor::kDataRelocation) {
        visit(ELF64_R_SYM(relocation.r_info), relocation);
      }
    }
  }
}

void Symbols::each_import(const std::function<void(const Import&)>& visit) const {
  each_relocation([&](std::uint32_t index, const Elf64_Rela& relocation) {
    const Elf64_Sym& symbol = symbols_[index];
    visit({.name = strings_ + symbol.st_name,
           .slot = reinterpret_cast<void**>(base_ + relocation.r_offset),
           .is_call = ELF64_R_TYPE(relocation.r_info) == processor::kCallRelocation,
           .is_variable = ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT,
           .is_own = symbol.st_shndx != SHN_UNDEF,
           .is_weak = is_weak_import(symbol)});
  });
}

// Relocations may be many more than symbols, but only the hash tables tell how many those are.
bool Symbols::has_import(bool (*matches)(const char*, bool)) const {
  const auto wanted = [&](std::uint32_t index) {
    const Elf64_Sym& symbol = symbols_[index];
    return symbol.st_shndx == SHN_UNDEF &&
           matches(strings_ + symbol.st_name, is_weak_import(symbol));
  };
  const auto* hash = table<std::uint32_t>(DT_GNU_HASH);
  // The imports come before the first symbol with a GNU hash. With no exports, there is none.
  const std::uint32_t imports = hash != nullptr ? hash[1] : 0;
  bool found = false;
  if (imports <= 1)
    each_relocation(
        [&](std::uint32_t index, const Elf64_Rela&) { found = found || wanted(index); });
  for (std::uint32_t index = 1; index < imports && !found; ++index) found = wanted(index);
  return found;
}

// A GNU hash table that is empty does not tell how many symbols precede it.
std::span<const Elf64_Sym> Symbols::all() const {
  if (const auto* old = table<std::uint32_t>(DT_HASH)) return {symbols_, old[1]};
  std::uint32_t last = 0;
  if (const auto* header = table<std::uint32_t>(DT_GNU_HASH)) {
    const std::uint32_t* buckets = header + 4 + 2 * header[2];
    const std::uint32_t* chains = buckets + header[0];
    // The symbols are in the order of their buckets.
    for (std::uint32_t left = header[0]; left > 0 && last == 0; --left) last = buckets[left - 1];
    while (last != 0 && (chains[last - header[1]] & 1) == 0) ++last;
  }
  if (last == 0)
    each_relocation([&](std::uint32_t index, const Elf64_Rela&) { last = std::max(last, index); });
  return {symbols_, symbols_ != nullptr ? last + 1 : 0};
}

std::vector<const char*> Symbols::undefined() const {
  std::vector<const char*> names;
  for (const Elf64_Sym& symbol : all()) {
    if (symbol.st_shndx == SHN_UNDEF && symbol.st_name != 0)
      names.push_back(strings_ + symbol.st_name);
  }
  return names;
}

std::vector<const char*> Symbols::names_at(std::span<const void* const> addresses) const {
  std::vector<std::uintptr_t> offsets;
  for (const void* one : addresses)
    offsets.push_back(reinterpret_cast<std::uintptr_t>(one) - base_);
  std::vector<const char*> names(offsets.size());
  std::vector<std::uintptr_t> starts(offsets.size());
  for (const Elf64_Sym& symbol : all()) {
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      if (offsets[i] - symbol.st_value >= symbol.st_size || symbol.st_value <= starts[i] ||
          symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_TLS)
        continue;
      starts[i] = symbol.st_value;
      names[i] = strings_ + symbol.st_name;
    }
  }
  return names;
}

const char* Symbols::wanted_version(const char* name) const {
  const auto* versions = table<Elf64_Half>(DT_VERSYM);
  if (versions == nullptr) return nullptr;
  const std::span<const Elf64_Sym> symbols = all();
  Elf64_Half wanted = 0;
  for (std::size_t i = 0; i < symbols.size() && wanted == 0; ++i) {
    if (symbols[i].st_shndx == SHN_UNDEF && same_name(name, strings_ + symbols[i].st_name))
      wanted = versions[i] & kVersionIndex;
  }
  for (const auto* file = table<Elf64_Verneed>(DT_VERNEED); file != nullptr;
       file = next_record(file, file->vn_next)) {
    for (const auto* need = after<Elf64_Vernaux>(file, file->vn_aux); need != nullptr;
         need = next_record(need, need->vna_next)) {
      if (need->vna_other == wanted) return strings_ + need->vna_name;
    }
  }
  return nullptr;
}

}  // namespace gpushim::real
