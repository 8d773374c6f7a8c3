#pragma once

#include <elf.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace gpushim::real {

// strcmp may be a sanitizer's, and not ready yet.
bool same_name(const char* left, const char* right);

// The dynamic symbols of a loaded object, read in place. Unlike dlsym, this leaves dlerror alone.
class Symbols {
 public:
  // A word that the loader fills with a symbol's address.
  struct Import {
    const char* name;
    void** slot;
    bool is_call;      // the slot is the PLT's, so the program never reads or writes it
    bool is_variable;  // as the linker saw it
    bool is_own;       // the object defines the symbol too
    bool is_weak;      // null will do, if nothing defines it
  };

  Symbols(std::uintptr_t base, const Elf64_Dyn* dynamic);

  // The object's own definition. One with no version serves any version, as it does in the loader.
  // Calls nothing outside this library.
  void* find(const char* name, const char* version = nullptr) const;
  // The entry of the symbol table that find() reads, or null.
  const Elf64_Sym* entry(const char* name, const char* version = nullptr) const;

  std::string_view soname() const;
  std::vector<std::string_view> needed() const;
  // Allocates nothing.
  void each_import(const std::function<void(const Import&)>& visit) const;
  // Calls nothing outside this library.
  bool has_import(bool (*matches)(const char* name, bool is_weak)) const;
  // The names of the symbols that it lacks. It is quicker than each_import(), which has their uses.
  std::vector<const char*> undefined() const;
  // For each address, the symbol that dladdr would name, or null. dladdr reads the whole table for
  // each, and PyTorch's have 100,000 symbols.
  std::vector<const char*> names_at(std::span<const void* const> addresses) const;
  // The version that the object asks of an imported symbol, or null.
  const char* wanted_version(const char* name) const;

 private:
  Elf64_Xword value(Elf64_Sxword tag) const;
  template <typename T>
  const T* table(Elf64_Sxword tag) const;
  bool defines(std::uint32_t index, const char* name, const char* version) const;
  std::uint32_t find_index(const char* name, const char* version) const;
  std::span<const Elf64_Sym> all() const;
  template <typename Visit>
  void each_relocation(Visit visit) const;

  std::uintptr_t base_;
  const Elf64_Dyn* dynamic_;
  const Elf64_Sym* symbols_;
  const char* strings_;
};

}  // namespace gpushim::real
