#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What the host and a spilled copy of a kernel must agree on.
namespace gpushim::ptx {

// The copy is launched with all of `shared_bytes`, as dynamic memory.
struct SpillRoom {
  std::uint64_t shared_bytes = 0;
  std::uint64_t threads = 0;  // the most in a block
};

// A .const variable of the copy, which must be filled before its first launch: with this, and then
// the address of each of SpillFacts::variables.
inline constexpr const char* kSpillTableName = "__gpushim_spill";
struct SpillTable {
  std::uint64_t locks = 0;  // a 32-bit word for each slab, zero while it is free
  std::uint64_t slabs = 0;
  std::uint64_t slab_count = 0;
  std::uint64_t slab_bytes = 0;
  std::uint64_t dynamic_bytes = 0;  // that the program asked for
};

// The most of a block's real shared memory that the copy takes for itself.
inline constexpr std::uint64_t kMostSpillOverhead = (16 << 10) + 32;

struct SpillFacts {
  std::uint64_t real_bytes = 0;      // of the kernel's shared memory; the slab has the rest
  std::uint64_t dynamic_offset = 0;  // where the launch's part of it starts
  bool reads_dynamic_bytes = false;
  // It uses the original's instances of these.
  std::vector<std::string> variables;
};

}  // namespace gpushim::ptx
