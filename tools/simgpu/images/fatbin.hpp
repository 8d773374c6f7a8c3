#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.hpp"

namespace simgpu {

struct FatbinEntry {
  enum class Kind : std::uint16_t { kNone = 0, kPtx = 1, kCubin = 2 };
  enum class Packing { kNone, kLz4, kZstd };

  Kind kind;
  gpushim::Arch arch;
  Packing packing = Packing::kNone;
  std::string_view payload;
  std::uint64_t unpacked_size = 0;
  std::string_view options;  // for the compiler of its PTX

  std::string unpack() const;
};

inline bool is_fatbin(std::string_view bytes) { return bytes.starts_with("\x50\xed\x55\xba"); }
std::string copy_fatbin(std::uintptr_t address);
std::vector<FatbinEntry> read_fatbin(std::string_view bytes);

}  // namespace simgpu
