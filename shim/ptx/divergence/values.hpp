#pragma once

#include <span>
#include <vector>

#include "ptx/divergence/program.hpp"

namespace gpushim::ptx::divergence {

// The low `bits` of a number.
std::int64_t extend(std::uint64_t number, int bits, bool is_signed);

// What may be assumed of a launch's blocks. Each includes the one before.
enum class BlockShape : std::uint8_t {
  kAny,
  kWarpsInRows,  // the block is one row, or is as the next
  kRowsOfWarps,  // blockDim.x is a multiple of 32
};

// The bits of the lane number that something depends on: 0 if it is uniform across the warp, 24 if
// it is uniform in each group of eight lanes.
using LaneBits = std::uint8_t;
inline constexpr LaneBits kEveryLaneBit = kWarpSize - 1;

// A number for each lane, or one for all.
class LaneTable {
 public:
  LaneTable() = default;
  explicit LaneTable(std::int64_t number) : first_(number) {}
  template <typename Function>
  static LaneTable of(Function function) {
    LaneTable table(function(0));
    for (int lane = 1; lane < kWarpSize; ++lane) {
      const std::int64_t number = function(lane);
      if (number != table.first_) table.all_.resize(kWarpSize, table.first_);
      if (!table.all_.empty()) table.all_[lane] = number;
    }
    return table;
  }

  std::int64_t operator[](int lane) const { return all_.empty() ? first_ : all_[lane]; }
  bool is_uniform() const { return all_.empty(); }
  LaneBits varies() const;
  bool operator==(const LaneTable&) const = default;

 private:
  std::int64_t first_ = 0;
  std::vector<std::int64_t> all_;
};

template <typename Test>
Mask lanes_where(Test test) {
  Mask lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= Mask{test(lane)} << lane;
  return lanes;
}

// What an op gives the lanes that run it together: base + unknown + known[lane]. So %tid.x is an
// unknown multiple of 32 that is uniform, plus the lane's number, and both `tid / 32` and
// `tid < 64` come out uniform.
struct Value {
  static constexpr int kExact = 64;
  static constexpr std::uint64_t kUnbounded = std::uint64_t{1} << 62;
  // Set in a base that is a variable or a kernel's parameter. Two such are different objects.
  static constexpr std::uint64_t kNamed = std::uint64_t{1} << 63;

  std::uint64_t base = 0;  // what a pointer points into; 0 for none
  LaneBits unknown_varies = 0;
  int zeros = 0;                    // low bits of the unknown part; kExact if there is none
  std::uint64_t most = kUnbounded;  // with a bound, the unknown part is also not negative
  LaneTable known;
  Mask may_be_true = kAllLanes;  // other than zero
  Mask may_be_false = kAllLanes;

  bool is_exact() const { return zeros == kExact && base == 0; }
  bool is_bounded() const { return most < kUnbounded; }
  LaneBits varies() const { return unknown_varies | known.varies(); }
  bool operator==(const Value&) const = default;
};

Value evaluate(const Op& op, Id id, std::span<const Value> inputs, BlockShape shape);

// Covers both. Where lanes may have taken different ones, use `scattered` on the result.
Value either(const Value& a, const Value& b, Id id);
// As seen by lanes that may have got it at different times, told apart by `varies`.
Value scattered(Value value, LaneBits varies);

}  // namespace gpushim::ptx::divergence
