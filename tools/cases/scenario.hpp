#pragma once

#include <array>

#include "numbers.hpp"

// Instructions that touch memory or other threads. The kernel loads a block's registers and memory,
// runs some statements and stores both again, and the model does the same to the struct.
namespace gpushim::cases {

struct Slot {
  std::array<std::uint8_t, 64> bytes;

  u64 read(int offset, int bits) const;
  void write(int offset, int bits, u64 value);
};

struct alignas(32) Thread {
  Slot memory;  // at [%own] in its state space, at [%generic], and if shared at [%own32]
  Slot source;  // global and never written, at [%source]
  std::array<u64, 4> d;
  std::array<std::uint32_t, 8> r;
  std::array<std::uint16_t, 8> h;
  std::array<std::uint32_t, 4> p;

  // The register of that width, of the arrays above.
  u64 get(int bits, int index) const;
  void set(int bits, int index, u64 value);
};
using Block = std::array<Thread, kThreads>;
using Change = std::function<void(Block&)>;

// "%h3" for 16 and 3, and "{%r1,%r0}" for several.
std::string register_names(int bits, const std::vector<int>& indexes);
inline int register_count(int bits) { return bits == 64 ? 4 : 8; }

struct Scenario {
  std::string name;
  std::string target;
  // Beside a Thread's registers it has %base, which is the first thread's %own, %spare, the address
  // of 128 global bytes that nothing reads, and the scratch registers %word, %wide and %flag.
  std::string text;
  Change model;
  bool shared = false;  // where the threads' memory is; the variable is `tile`
  Change prepare;       // alters the random state that the block starts in
  // Maps all results that the manual allows to the model's one, and no others.
  Change normalise;
  int lowest_sm = 50;
};

Recipe recipe_of(const Scenario& scenario);
Change each_thread(const std::function<void(Thread&)>& change);

// The scenarios that `opcode` can run in: with a generic address, one for each kind of memory.
std::vector<Scenario> in_each_space(std::string_view target, const Opcode& opcode);
// The register with the address of the thread's memory, as `opcode` takes it.
std::string own_address(const Opcode& opcode);

}  // namespace gpushim::cases
