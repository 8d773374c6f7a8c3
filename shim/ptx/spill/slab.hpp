#pragma once

#include <string>

#include "ptx/spill/interface.hpp"

// How a block of a spilled kernel takes its slab, finds it and gives it back.
namespace gpushim::ptx {

inline constexpr std::string_view kSpillArray = "__gpushim_shared";

// A block's real shared memory has the start of the kernel's, then perhaps a row of a matrix for
// each thread, and last a few words about the slab.
class BlockMemory {
 public:
  BlockMemory(SpillRoom room, bool has_rows);

  std::uint64_t real_bytes() const { return real_bytes_; }

  // For the start of a kernel. It declares its own registers.
  std::string take_slab() const;
  // For the start of any function, after that. It declares and sets
  //   %gpushim_end     the first shared address that is not real
  //   %gpushim_window  the same as a generic address
  //   %gpushim_slab    the global address that stands for it
  //   %gpushim_bias    their difference
  //   %gpushim_row     the shared address of the thread's row
  std::string find_slab() const;
  // For before a thread ends, if `guard` ("%p", "!%p" or nothing) holds.
  std::string leave_slab(std::string_view guard) const;

 private:
  std::uint64_t words_;
  std::uint64_t real_bytes_;
};

// An operand for this place in the table.
std::string table_entry(std::size_t offset);

}  // namespace gpushim::ptx
