#include "blas/kernels/slices.hpp"

#include "blas/kernels/bodies.hpp"
#include "blas/kernels/multipliers.hpp"

namespace gpushim::blas {

Slices::Slices(const Kernel& kernel)
    : type(kernel.multiplier == Multiplier::kScalar ? kernel.sum
           : is_fp8(kernel.a)                       ? Type::kF16
                                                    : kernel.a),
      cell_depth(row_of(kernel.multiplier).cell_depth),
      cell_size(cell_depth * size_of(type)),
      pitch((kernel.rows + row_of(kernel.multiplier).padding) * cell_size),
      size(kernel.depth / cell_depth * pitch) {}

Feed::Feed(Writer& out, const Kernel& kernel, const Factor& factor, const Value& depth, int offset)
    : out_(out),
      slices_(kernel),
      factor_(factor),
      lines_apart_(kernel.lines_apart(factor.reading)) {
  // Neighbouring threads read neighbouring elements, whichever way the operand lies.
  const auto [along_k, width] = factor.reading;
  const int loads = kernel.rows * kernel.depth / (kernel.threads * width);
  const int side_by_side = along_k ? kernel.depth / width : kernel.rows;
  const Value thread = out.b32("mov.u32", "%tid.x");
  const Value near = out.remainder(thread, side_by_side);
  const Value far = out.quotient(thread, side_by_side);
  const Value& line = along_k ? far : near;
  const Value k = out.b32("mul.lo.s32", along_k ? near : far, along_k ? width : loads);
  lines_left_ = out.b32("sub.s32", factor.lines, line);
  place_ = out.b32("mad.lo.s32", line, slices_.cell_size,
                   out.b32("add.s32", out.b32("mov.u32", "tile"), offset));
  out.emit("mad.lo.s32", place_, out.quotient(k, slices_.cell_depth), slices_.pitch, place_);
  out.emit("mad.lo.s32", place_, out.remainder(k, slices_.cell_depth), size_of(slices_.type),
           place_);

  // The short slice is the first, and starts before the operand, so the loop has only whole ones.
  const Value lacking = out.b64("and.b64", out.b64("neg.s64", depth), kernel.depth - 1);
  const Value first_k = plus(out, out.b64("neg.s64", lacking), k);
  // Past the edge, the last line stands in for a thread's first, for sums that go nowhere.
  const Value last = out.b32("sub.s32", factor.lines, 1);
  source_ = factor.address(out, out.b32("min.s32", line, last), first_k);
  for (int i = 0; i < loads; ++i) held_.push_back(registers_for(out, factor.type, width));
  fetch([&](int ahead) {
    return out.pred("setp.lt.u64", out.b64("add.s64", first_k, ahead), depth);
  });
}

void Feed::fetch(const std::function<Value(int k)>& is_wanted) {
  Value address = source_;
  for (int i = 0; const Values& registers : held_) {
    if (i > 0) address = out_.b64("add.s64", address, factor_.load_step);
    const Value wanted = lines_apart_ == 0 || i == 0 ? is_wanted(i)
                                                     : out_.pred("setp.gt.and.s32", lines_left_,
                                                                 i * lines_apart_, is_wanted(0));
    load_if(out_, wanted, registers, factor_.type, factor_.reading.width, address, false);
    ++i;
  }
}

void Feed::fetch_if(const Value& wanted) {
  out_.emit("add.s64", source_, source_, factor_.turn_step);
  fetch([&](int) { return wanted; });
}

void Feed::put(const Value& to_other_buffer) {
  const Value place = out_.b32("mov.b32", place_);
  out_.emit("add.s32", place_, place_, to_other_buffer);
  if (slices_.cell_depth > 1 && lines_apart_ == 0) {
    Values elements;
    for (const Values& registers : held_) elements.push_back(registers[0]);
    return put_packed(place, 0, pack(out_, elements, factor_.type), held_.size());
  }
  for (int offset = 0; const Values& registers : held_) {
    if (slices_.cell_depth > 1) {
      put_packed(place, offset, registers, factor_.reading.width);
    } else {
      out_.emit(fmt::format("st.shared.b{}", 8 * slices_.cell_size), at(place, offset),
                decode(out_, registers[0], factor_.type, slices_.type));
    }
    offset += lines_apart_ > 0 ? lines_apart_ * slices_.cell_size : slices_.pitch;
  }
}

void Feed::put_packed(const Value& place, int offset, const Values& words, int count) {
  const Values stored = is_fp8(factor_.type) ? fp8_as_halves(out_, words, factor_.type) : words;
  if (count == 1) {
    return out_.emit(fmt::format("st.shared.b{}", 8 * size_of(slices_.type)), at(place, offset),
                     stored[0]);
  }
  const int cell_words = slices_.cell_size / 4;
  for (int cell = 0; cell < count / slices_.cell_depth; ++cell) {
    store_shared(out_, place, offset + cell * slices_.pitch,
                 std::span(stored).subspan(cell * cell_words, cell_words), 32);
  }
}

}  // namespace gpushim::blas
