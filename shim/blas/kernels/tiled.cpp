// The tiled GEMM. A block keeps the sums of one tile of d in registers, 4 by 4 or 8 by 8 to a
// thread. It walks along k in slices: while one slice of A and B is multiplied out of shared
// memory, the next is on its way from global memory.
#include <algorithm>
#include <bit>

#include "blas/kernels/bodies.hpp"
#include "blas/kernels/multipliers.hpp"
#include "blas/kernels/slices.hpp"

namespace gpushim::blas {
namespace {

class Tile {
 public:
  Tile(Writer& out, const Kernel& kernel)
      : out_(out),
        kernel_(kernel),
        math_(kernel.sum),
        slices_(kernel),
        seating_(row_of(kernel.multiplier).seating),
        share_(out, kernel),
        square_(kernel.threads == 64 ? 32 : 64),
        runs_(kernel.rows / square_),
        sums_(runs_ * kRun) {
    for (Values& column : sums_) column = out.zeros(math_.bits, runs_ * kRun);
  }

  int shared_size() const {
    return std::max(4 * slices_.size, square_ * square_ * size_of(math_.type));
  }

  // With two buffers, one barrier to a slice is enough.
  void add_up() {
    Feed a(out_, kernel_, share_.a, share_.depth, 0);
    Feed b(out_, kernel_, share_.b, share_.depth, slices_.size);
    const Value cell =
        out_.b32("mad.lo.s32", of_lane(seating_.cell), slices_.pitch, out_.b32("mov.u32", "tile"));
    const Value a_place = out_.b32("mad.lo.s32", row(seating_.a_line), slices_.cell_size, cell);
    const Value b_place = out_.b32("mad.lo.s32", column(seating_.b_line), slices_.cell_size, cell);
    const Value last = out_.b64("sub.s64", share_.depth, 1);
    const Value turns_left = out_.b32(
        "cvt.u32.u64", out_.b64("shr.s64", last, std::countr_zero<unsigned>(kernel_.depth)));
    const Value to_other_buffer = out_.b32("mov.u32", 2 * slices_.size);
    const std::string next = out_.start_loop();
    a.put(to_other_buffer);
    b.put(to_other_buffer);
    const Value more = out_.pred("setp.gt.s32", turns_left, 0);
    out_.emit("sub.s32", turns_left, turns_left, 1);
    // ptxas would move the loads to the loop's end, but for the barrier; `.nc` ones would cross it.
    a.fetch_if(more);
    b.fetch_if(more);
    out_.emit("bar.sync", 0);
    multiply_slice(a_place, b_place);
    for (const Value& place : {a_place, b_place})
      out_.emit("add.s32", place, place, to_other_buffer);
    out_.emit("neg.s32", to_other_buffer, to_other_buffer);
    out_.emit_if(more, "bra.uni", next);
  }

  // The sums pass through shared memory a square at a time, so the epilogue is written only once.
  void finish() {
    const Value shared = out_.b32("mov.u32", "tile");
    const Value square = out_.b32("mov.u32", 0);
    const std::string next = out_.start_loop();
    out_.emit("bar.sync", 0);
    put_square_in(shared, square);
    out_.emit("bar.sync", 0);
    const auto start = [&](const Value& tile_start, const Value& run) {
      return plus(out_, tile_start, out_.b32("mul.lo.s32", run, square_));
    };
    const auto read_sum = [&](const Value& number, const Position&) {
      return out_.make(math_.bits, "ld.shared" + math_.raw,
                       at(out_.b32("mad.lo.s32", number, size_of(math_.type), shared)));
    };
    const Position& corner = share_.corner;
    finish_block(out_, kernel_,
                 {start(corner.row, out_.remainder(square, runs_)),
                  start(corner.column, out_.quotient(square, runs_)), corner.batch},
                 square_, square_, read_sum);
    out_.emit("add.s32", square, square, 1);
    out_.emit_if(out_.pred("setp.lt.s32", square, runs_ * runs_), "bra", next);
  }

 private:
  Value of_lane(const LaneWeights& weights) {
    const Value thread = out_.b32("mov.u32", "%tid.x");
    Value total = out_.b32("mov.u32", 0);
    for (int bit = 0; const int weight : weights)
      out_.emit("mad.lo.s32", total, out_.b32("bfe.u32", thread, bit++, 1), weight, total);
    return total;
  }

  // In a square, of which a warp has 32 rows and 16 columns.
  Value row(const LaneWeights& in_warp) {
    return out_.b32("mad.lo.s32", out_.remainder(warp(), square_ / 32), 32, of_lane(in_warp));
  }
  Value column(const LaneWeights& in_warp) {
    return out_.b32("mad.lo.s32", out_.quotient(warp(), square_ / 32), 16, of_lane(in_warp));
  }
  Value warp() { return out_.quotient(out_.b32("mov.u32", "%tid.x"), 32); }

  Values read_runs(const Value& place, int offset, int lines) {
    const int bits = register_bits(slices_.type);
    Values all;
    for (int run = 0; run < runs_; ++run) {
      const int start = offset + run * square_ * slices_.cell_size;
      const Values some =
          load_shared(out_, place, start, lines * slices_.cell_size * 8 / bits, bits);
      all.insert(all.end(), some.begin(), some.end());
    }
    if (slices_.type == Type::kI32) {
      for (Value& value : all) value = out_.b16("cvt.u16.u32", value);
    }
    return all;
  }

  void multiply_slice(const Value& a_place, const Value& b_place) {
    for (int offset = 0; offset < slices_.size; offset += seating_.cells * slices_.pitch) {
      const Values a = read_runs(a_place, offset, seating_.a_lines);
      const Values b = read_runs(b_place, slices_.size + offset, seating_.b_lines);
      add_products(out_, kernel_, sums_, a, b);
    }
  }

  void put_square_in(const Value& shared, const Value& square) {
    const int size = size_of(math_.type);
    const Value first_row = row(seating_.row);
    const Value number = out_.b32("mad.lo.s32", column(seating_.column), square_, first_row);
    const Value place = out_.b32("mad.lo.s32", number, size, shared);
    for (int each = 0; each < runs_ * runs_; ++each) {
      const Value its_turn = out_.pred("setp.eq.s32", square, each);
      for (int column = 0; column < kRun; ++column) {
        const std::span sums = sums_[each / runs_ * kRun + column];
        store_shared(out_, place, column * square_ * size, sums.subspan(each % runs_ * kRun, kRun),
                     math_.bits, its_turn);
      }
    }
  }

  Writer& out_;
  const Kernel& kernel_;
  Arithmetic math_;
  Slices slices_;
  const Seating& seating_;
  Share share_;
  int square_;                // the rows, and columns, that the threads cover with one run each
  int runs_;                  // to a thread, each way
  std::vector<Values> sums_;  // by column, then row
};

}  // namespace

int write_tiled(Writer& out, const Kernel& kernel) {
  Tile tile(out, kernel);
  tile.add_up();
  tile.finish();
  return tile.shared_size();
}

}  // namespace gpushim::blas
