// The tiled GEMM. A block keeps the sums of one tile of d in registers, 4 by 4 or 8 by 8 to a
// thread. It walks along k in slices of 8: while one slice of A and B is multiplied out of shared
// memory, the next is on its way from global memory.
#include <algorithm>
#include <span>
#include <vector>

#include "blas/kernels/bodies.hpp"

namespace gpushim::blas {
namespace {

constexpr int kDepth = 8;
constexpr int kRun = 4;  // a thread's rows, and its columns, come in runs of this many
constexpr int kVectorSize = 16;

struct Geometry {
  explicit Geometry(const Kernel& kernel)
      : math(kernel.sum),
        size(size_of(kernel.sum)),
        tile(kernel.tile),
        side(kernel.threads() == 64 ? 8 : 16),
        square(side * kRun),
        runs(tile / square),
        lines_per_pass(kernel.threads() / kDepth),
        pitch((tile + kRun) * size),
        slice_size(kDepth * pitch) {}

  Arithmetic math;
  int size;            // of a sum, in bytes
  int tile;            // rows and columns
  int side;            // the threads stand in a square of this side
  int square;          // the rows that they cover with one run each
  int runs;            // to a thread, each way
  int lines_per_pass;  // rows of A or columns of B that the block loads at once
  int pitch;           // between two k in shared memory; the padding spreads stores over the banks
  int slice_size;      // of one operand
};

// Brings one operand's slices to shared memory. A line is a row of A, or a column of B.
class Feed {
 public:
  enum class Operand { kA, kB };

  Feed(Writer& out, const Geometry& shape, Operand operand, Type type, const Position& corner)
      : out_(out), shape_(shape), type_(type) {
    const bool is_a = operand == Operand::kA;
    const std::size_t matrix = is_a ? offsetof(Gemm, a) : offsetof(Gemm, b);
    const Value row_step = out.parameter(matrix + offsetof(Matrix, row_step));
    const Value column_step = out.parameter(matrix + offsetof(Matrix, column_step));
    const Value& line_step = is_a ? row_step : column_step;
    const Value& k_step = is_a ? column_step : row_step;
    pass_step_ = out.b64("mul.lo.s64", line_step, shape.lines_per_pass);
    slice_step_ = out.b64("mul.lo.s64", k_step, kDepth);

    // Neighbouring threads read neighbouring elements, whichever way the operand lies.
    const Value along_k = out.pred("setp.lt.s64", k_step, line_step);
    const Value thread = out.b32("mov.u32", "%tid.x");
    const Value line = out.b32("selp.b32", out.quotient(thread, kDepth),
                               out.remainder(thread, shape.lines_per_pass), along_k);
    const Value depth = out.b32("selp.b32", out.remainder(thread, kDepth),
                                out.quotient(thread, shape.lines_per_pass), along_k);
    const Value place = out.b32("mad.lo.s32", line, shape.size, is_a ? 0 : shape.slice_size);
    place_ = out.b32("mad.lo.s32", depth, shape.pitch, place);

    // The short slice is the first, and starts before the operand, so the loop has only whole ones.
    const Value extent = out.parameter(offsetof(Gemm, k));
    const Value lacking = out.b64("and.b64", out.b64("neg.s64", extent), kDepth - 1);
    const Value k = plus(out, out.b64("neg.s64", lacking), depth);
    const Value first = plus(out, is_a ? corner.row : corner.column, line);
    lines_left_ = remaining(out, is_a ? offsetof(Gemm, m) : offsetof(Gemm, n), first, shape.tile);
    source_ = address_of(out, matrix, {is_a ? first : k, is_a ? k : first, corner.batch});
    held_.resize(shape.tile / shape.lines_per_pass);
    const int bits = register_bits(type);
    for (Value& element : held_) element = out.make(bits, fmt::format("mov.b{}", bits), 0);
    fetch_if(out.pred("setp.lt.u64", k, extent));
  }

  // Starts to load the next slice. What lies outside the operand stays zero.
  void fetch_if(const Value& wanted) {
    Value address = source_;
    for (int line = 0; const Value& element : held_) {
      if (line > 0) address = out_.b64("add.s64", address, pass_step_);
      out_.emit_if(out_.pred("setp.gt.and.s32", lines_left_, line, wanted), load_opcode(type_),
                   element, at(address));
      line += shape_.lines_per_pass;
    }
    out_.emit("add.s64", source_, source_, slice_step_);
  }

  void put_in(const Value& buffer) {
    const Value place = out_.b32("add.s32", buffer, place_);
    for (int offset = 0; const Value& element : held_) {
      out_.emit("st.shared" + shape_.math.raw, at(place, offset),
                decode(out_, element, type_, shape_.math.type));
      offset += shape_.lines_per_pass * shape_.size;
    }
  }

 private:
  Writer& out_;
  const Geometry& shape_;
  Type type_;
  Value lines_left_, source_, pass_step_, slice_step_, place_;
  std::vector<Value> held_;
};

// Calls `move` with an opcode's ending, a list of registers and an offset, for each 16 bytes.
template <typename Move>
void in_vectors(const Geometry& shape, std::span<const Value> run, Move move) {
  const int count = kVectorSize / shape.size;
  for (int first = 0; first < kRun; first += count) {
    const std::vector<Value> part(run.begin() + first, run.begin() + first + count);
    move(fmt::format(".v{}{}", count, shape.math.raw), fmt::format("{{{}}}", join(part, ", ")),
         first * shape.size);
  }
}

class Tile {
 public:
  Tile(Writer& out, const Kernel& kernel)
      : out_(out), kernel_(kernel), shape_(kernel), corner_(block_start(out, kernel.tile)) {
    // A warp stands 8 by 4, so that each of its reads is one wavefront of shared memory.
    const Value thread = out.b32("mov.u32", "%tid.x");
    const Value warp = out.quotient(thread, 32);
    const int warps_down = shape_.side / 8;
    const Value x =
        out.b32("mad.lo.s32", out.remainder(warp, warps_down), 8, out.remainder(thread, 8));
    const Value y = out.b32("mad.lo.s32", out.quotient(warp, warps_down), 4,
                            out.remainder(out.quotient(thread, 8), 4));
    row_offset_ = out.b32("mul.lo.s32", x, kRun * shape_.size);
    column_offset_ = out.b32("mul.lo.s32", y, kRun * shape_.size);
    sums_.resize(shape_.runs * kRun, std::vector<Value>(shape_.runs * kRun));
    for (auto& column : sums_) {
      for (Value& sum : column) sum = out.make(shape_.math.bits, "mov" + shape_.math.raw, 0);
    }
  }

  int shared_size() const {
    return std::max(4 * shape_.slice_size, shape_.square * shape_.square * shape_.size);
  }

  // With two buffers, one barrier to a slice is enough.
  void add_up() {
    Feed a(out_, shape_, Feed::Operand::kA, kernel_.a, corner_);
    Feed b(out_, shape_, Feed::Operand::kB, kernel_.b, corner_);
    const Value k_left = out_.parameter(offsetof(Gemm, k));
    const Value buffer = out_.b32("mov.u32", "tile");
    const Value both_buffers = out_.b32("mad.lo.s32", buffer, 2, 2 * shape_.slice_size);
    const std::string next = start_loop();
    a.put_in(buffer);
    b.put_in(buffer);
    out_.emit("sub.s64", k_left, k_left, kDepth);
    const Value more = out_.pred("setp.gt.s64", k_left, 0);
    // ptxas would move the loads to the loop's end, but for the barrier; `.nc` ones would cross it.
    a.fetch_if(more);
    b.fetch_if(more);
    out_.emit("bar.sync", 0);
    multiply_slice(buffer);
    out_.emit("sub.s32", buffer, both_buffers, buffer);
    out_.emit_if(more, "bra.uni", next);
  }

  // The sums pass through shared memory a square at a time, so the epilogue is written only once.
  void finish() {
    const Value shared = out_.b32("mov.u32", "tile");
    const Value square = out_.b32("mov.u32", 0);
    const std::string next = start_loop();
    out_.emit("bar.sync", 0);
    put_square_in(shared, square);
    out_.emit("bar.sync", 0);
    const auto start = [&](const Value& tile_start, const Value& run) {
      return plus(out_, tile_start, out_.b32("mul.lo.s32", run, shape_.square));
    };
    const auto read_sum = [&](const Value& number, const Position&) {
      return out_.make(shape_.math.bits, "ld.shared" + shape_.math.raw,
                       at(out_.b32("mad.lo.s32", number, shape_.size, shared)));
    };
    finish_square(out_, kernel_,
                  {start(corner_.row, out_.remainder(square, shape_.runs)),
                   start(corner_.column, out_.quotient(square, shape_.runs)), corner_.batch},
                  shape_.square, read_sum);
    out_.emit("add.s32", square, square, 1);
    out_.emit_if(out_.pred("setp.lt.s32", square, shape_.runs * shape_.runs), "bra", next);
  }

 private:
  std::string start_loop() {
    std::string label = out_.new_label();
    out_.place(label);
    out_.emit(".pragma", "\"nounroll\"");
    return label;
  }

  std::vector<Value> read_runs(const Value& place, int offset) {
    std::vector<Value> values(shape_.runs * kRun);
    for (Value& value : values) value = out_.fresh(shape_.math.bits);
    for (int run = 0; run < shape_.runs; ++run) {
      const int start = offset + run * shape_.square * shape_.size;
      in_vectors(shape_, std::span(values).subspan(run * kRun),
                 [&](const std::string& ending, const std::string& registers, int within) {
                   out_.emit("ld.shared" + ending, registers, at(place, start + within));
                 });
    }
    if (shape_.math.type == Type::kI32) {
      for (Value& value : values) value = out_.b16("cvt.u16.u32", value);
    }
    return values;
  }

  // Before sm_70, a product of 16 bits is one instruction and one of 32 bits is three.
  void multiply_slice(const Value& buffer) {
    const std::string opcode =
        shape_.math.type == Type::kI32 ? "mad.wide.s16" : shape_.math.multiply_add;
    const Value a_place = out_.b32("add.s32", buffer, row_offset_);
    const Value b_place = out_.b32("add.s32", buffer, column_offset_);
    for (int k = 0; k < kDepth; ++k) {
      const auto a = read_runs(a_place, k * shape_.pitch);
      const auto b = read_runs(b_place, shape_.slice_size + k * shape_.pitch);
      for (std::size_t column = 0; column < b.size(); ++column) {
        for (std::size_t row = 0; row < a.size(); ++row) {
          const Value& sum = sums_[column][row];
          out_.emit(opcode, sum, a[row], b[column], sum);
        }
      }
    }
  }

  void put_square_in(const Value& shared, const Value& square) {
    const Value place = out_.b32("mad.lo.s32", column_offset_, shape_.square,
                                 out_.b32("add.s32", shared, row_offset_));
    for (int each = 0; each < shape_.runs * shape_.runs; ++each) {
      const Value its_turn = out_.pred("setp.eq.s32", square, each);
      for (int column = 0; column < kRun; ++column) {
        const std::span sums = sums_[each / shape_.runs * kRun + column];
        in_vectors(shape_, sums.subspan(each % shape_.runs * kRun),
                   [&](const std::string& ending, const std::string& registers, int within) {
                     const int offset = column * shape_.square * shape_.size + within;
                     out_.emit_if(its_turn, "st.shared" + ending, at(place, offset), registers);
                   });
      }
    }
  }

  Writer& out_;
  const Kernel& kernel_;
  Geometry shape_;
  Position corner_;
  Value row_offset_, column_offset_;      // of the thread's first runs, in bytes
  std::vector<std::vector<Value>> sums_;  // by column, then row
};

}  // namespace

int write_multiply(Writer& out, const Kernel& kernel) {
  Tile tile(out, kernel);
  tile.add_up();
  tile.finish();
  return tile.shared_size();
}

}  // namespace gpushim::blas
