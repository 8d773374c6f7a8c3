#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace simgpu::interp {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using i64 = std::int64_t;
__extension__ using i128 = __int128;

constexpr unsigned kWarpSize = 32;
// One bit for each lane of a warp.
using Mask = u32;
constexpr Mask kAllLanes = ~Mask{0};
// One register of each lane. Bits above the register's width mean nothing: readers drop them.
struct alignas(32) Lanes : std::array<u64, kWarpSize> {};

// Fills whatever the ISA leaves undefined. It is a NaN as f16, bf16, f32 and f64.

constexpr u64 kPoison = 0x7ffd'7fdd'7fed'7fbd;

constexpr u64 ones(unsigned count) { return count >= 64 ? ~u64{0} : (u64{1} << count) - 1; }
constexpr u64 field(u64 value, unsigned position, unsigned width) {
  return (value >> position) & ones(width);
}
// The low `width` bits (1 to 64) as a signed or an unsigned number.
constexpr i64 extend(u64 value, unsigned width, bool is_signed) {
  // AVX2 has no signed shift of 64 bits.
  const u64 sign = u64{is_signed} << (width - 1);
  return static_cast<i64>(((value & ~u64{0} >> (64 - width)) ^ sign) - sign);
}
// The nearest number that fits in `width` bits.
constexpr u64 saturate(i128 value, unsigned width, bool is_signed) {
  const i128 high = ones(is_signed ? width - 1 : width);
  const i128 low = is_signed ? -high - 1 : 0;
  if (value < low) return static_cast<u64>(low);
  return static_cast<u64>(value > high ? high : value);
}
constexpr u64 align_up(u64 value, u64 alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

constexpr Mask lane_bit(unsigned lane) { return Mask{1} << lane; }
constexpr unsigned first_lane(Mask mask) { return std::countr_zero(mask); }

// For `for (unsigned lane : LanesOf{mask})`.
struct LanesOf {
  Mask mask;
  LanesOf begin() const { return *this; }
  LanesOf end() const { return {0}; }
  unsigned operator*() const { return first_lane(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const LanesOf&) const = default;
};

}  // namespace simgpu::interp
