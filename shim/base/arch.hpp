#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpushim {

// What device code was built for: sm_86 is {86}, sm_90a is {90, Lock::kArch}.
struct Arch {
  enum class Lock { kNone, kFamily, kArch };

  int sm = 0;
  Lock lock = Lock::kNone;

  friend auto operator<=>(const Arch&, const Arch&) = default;

  // As people and compilers write it: sm_60, SM_60, sm60, compute_90a, 60, 6.0.
  static std::optional<Arch> parse(std::string_view text);

  // "sm_90a".
  std::string text() const;
  // Whether a driver compiles PTX with this target for a GPU of capability `gpu`.
  bool ptx_runs_on(int gpu) const;
  // Whether machine code for this architecture runs on a GPU of capability `gpu`.
  bool cubin_runs_on(int gpu) const;
};

// Only an `a` target may declare more shared memory, and no GPU gives a block less.
inline constexpr std::uint64_t kMostStaticSharedBytes = 48 << 10;
// The most that a block may ask for. A host half may take it for granted from the capability.
std::uint64_t most_shared_bytes(int sm);

}  // namespace gpushim
