#include "blas/kernels/share.hpp"

#include "blas/kernels/bodies.hpp"

namespace gpushim::blas {

Value Factor::address(Writer& out, const Value& line, const Value& k) const {
  const Value in_line = out.b64("mad.lo.s64", out.b64("cvt.u64.u32", line), line_step, start);
  return out.b64("mad.lo.s64", k, k_step, in_line);
}

Share::Share(Writer& out, const Kernel& kernel) : corner(block_start(out, kernel)) {
  const Value layer = out.b32("mov.u32", "%ctaid.z");
  const Value parts = out.b32("cvt.u32.u64", out.parameter(offsetof(Job, parts)));
  const Value batch = out.b64("cvt.u64.u32", out.b32("div.u32", layer, parts));
  const Value part = out.b64("cvt.u64.u32", out.b32("rem.u32", layer, parts));
  const Value part_depth = out.parameter(offsetof(Job, part_depth));
  const Value k = out.b64("mul.lo.s64", part, part_depth);
  depth = out.b64("min.s64", out.b64("sub.s64", out.parameter(offsetof(Gemm, k)), k), part_depth);

  constexpr std::size_t kA = offsetof(Gemm, a);
  constexpr std::size_t kB = offsetof(Gemm, b);
  a = {.type = kernel.a,
       .reading = kernel.a_reading,
       .start = address_of(out, kA, {corner.row, k, batch}),
       .line_step = out.parameter(kA + offsetof(Matrix, row_step)),
       .k_step = out.parameter(kA + offsetof(Matrix, column_step)),
       .load_step = out.parameter(offsetof(Job, a.load)),
       .turn_step = out.parameter(offsetof(Job, a.turn)),
       .lines = remaining(out, offsetof(Gemm, m), corner.row, kernel.rows)};
  b = {.type = kernel.b,
       .reading = kernel.b_reading,
       .start = address_of(out, kB, {k, corner.column, batch}),
       .line_step = out.parameter(kB + offsetof(Matrix, column_step)),
       .k_step = out.parameter(kB + offsetof(Matrix, row_step)),
       .load_step = out.parameter(offsetof(Job, b.load)),
       .turn_step = out.parameter(offsetof(Job, b.turn)),
       .lines = remaining(out, offsetof(Gemm, n), corner.column, kernel.columns)};
}

}  // namespace gpushim::blas
