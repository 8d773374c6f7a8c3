#include "blas/kernels/bodies.hpp"

namespace gpushim::blas {

std::string ptx_of(const Kernel& kernel) {
  constexpr int kResidentBlocks = 2;  // so a thread of the large tile has 128 registers
  Writer out;
  int shared_size = 0;
  if (kernel.kind == Kernel::Kind::kMultiply) shared_size = write_multiply(out, kernel);
  if (kernel.kind == Kernel::Kind::kCopy) shared_size = write_copy(out, kernel);
  if (kernel.kind == Kernel::Kind::kFinish) write_finish(out, kernel);
  return out.module({kernel.name(),
                     kernel.kind == Kernel::Kind::kCopy ? sizeof(Copy) : sizeof(Gemm),
                     kernel.threads(), kResidentBlocks, shared_size});
}

Position block_start(Writer& out, int tile) {
  const auto start = [&](const char* index, int size) {
    return out.b64("mul.wide.u32", out.b32("mov.u32", index), size);
  };
  return {start("%ctaid.x", tile), start("%ctaid.y", tile), start("%ctaid.z", 1)};
}

Value plus(Writer& out, const Value& wide, const Value& narrow) {
  return out.b64("add.s64", wide, out.b64("cvt.u64.u32", narrow));
}

Value remaining(Writer& out, std::size_t extent, const Value& start, int most) {
  const Value left = out.b64("sub.s64", out.parameter(extent), start);
  return out.b32("cvt.u32.u64", out.b64("min.s64", left, most));
}

}  // namespace gpushim::blas
