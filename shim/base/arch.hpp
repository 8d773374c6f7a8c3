#pragma once

#include <compare>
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

}  // namespace gpushim
