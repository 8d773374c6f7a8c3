#pragma once

#include "image/elf.hpp"

namespace gpushim::pack {

// Calls visit(name, symbol, section) for each symbol that a table, such as .symtab, defines.
template <typename Visit>
void each_symbol(const image::Elf& elf, std::string_view table_name, std::string_view names_name,
                 Visit visit) {
  const image::Section* table = elf.section(table_name);
  const image::Section* names = elf.section(names_name);
  if (table == nullptr || names == nullptr) return;
  for (Bytes rest = table->content; const auto symbol = rest.read<Elf64_Sym>(0);
       rest = rest.from(sizeof(Elf64_Sym))) {
    if (symbol->st_shndx != SHN_UNDEF && symbol->st_shndx < elf.sections.size())
      visit(names->content.string_at(symbol->st_name), *symbol, elf.sections[symbol->st_shndx]);
  }
}

}  // namespace gpushim::pack
