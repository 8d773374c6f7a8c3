#include "base/arch.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "base/version.hpp"

namespace gpushim {
namespace {

// CUDA 13 renamed sm_101 to sm_110.
int current_name(int sm) { return sm == 101 ? 110 : sm; }

bool same_family_or_later(int sm, int gpu) {
  return current_name(sm) / 10 == current_name(gpu) / 10 && current_name(sm) <= current_name(gpu);
}

// Machine code is not compatible between Tegra chips, nor between them and other GPUs.
bool is_tegra(int sm) {
  constexpr std::array kTegra = {32, 53, 62, 72, 87, 101, 110};
  return std::ranges::find(kTegra, sm) != kTegra.end();
}

}  // namespace

std::optional<Arch> Arch::parse(std::string_view text) {
  const std::string lowered = lower_case(trim(text));
  std::string_view rest = lowered;
  for (const std::string_view prefix : {"compute", "sm", "_"}) {
    if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
  }
  Arch arch;
  if (rest.ends_with('a') || rest.ends_with('f')) {
    arch.lock = rest.back() == 'a' ? Lock::kArch : Lock::kFamily;
    rest.remove_suffix(1);
  }
  if (const auto dotted = Version::parse(rest); dotted && dotted->minor < 10) {
    arch.sm = dotted->major * 10 + dotted->minor;
  } else {
    arch.sm = parse_number<int>(rest).value_or(0);
  }
  if (arch.sm < 10 || arch.sm > 999) return std::nullopt;
  return arch;
}

std::string Arch::text() const {
  return fmt::format("sm_{}{}{}", sm, lock == Lock::kArch ? "a" : "",
                     lock == Lock::kFamily ? "f" : "");
}

bool Arch::ptx_runs_on(int gpu) const {
  if (lock == Lock::kArch) return current_name(sm) == current_name(gpu);
  return lock == Lock::kFamily ? same_family_or_later(sm, gpu) : sm <= gpu;
}

bool Arch::cubin_runs_on(int gpu) const {
  if (lock == Lock::kArch || is_tegra(sm) || is_tegra(gpu)) return sm == gpu;
  return same_family_or_later(sm, gpu);
}

std::uint64_t most_shared_bytes(int sm) {
  if (sm < 70) return kMostStaticSharedBytes;
  if (sm < 75) return 96 << 10;
  if (sm == 75) return 64 << 10;
  if (sm == 80 || sm == 87) return 163 << 10;
  return (sm >= 90 && sm < 120 ? 227 : 99) << 10;
}

}  // namespace gpushim
