#pragma once

#include <elf.h>

#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace gpushim::image {

// EM_CUDA, which glibc 2.17 lacks.
inline constexpr Elf64_Half kCudaMachine = 190;

struct Section {
  std::string_view name;
  Bytes content;
  std::uint64_t address = 0;  // where a host file has it once loaded
};

// A 64-bit ELF file: a cubin, or a host program or library.
struct Elf {
  Elf64_Ehdr header;
  std::vector<Section> sections;

  const Section* section(std::string_view name) const;
};

bool is_elf(Bytes bytes);
// See claimed_size().
std::uint64_t elf_size(Bytes start);
Result<Elf> read_elf(Bytes bytes);

}  // namespace gpushim::image
