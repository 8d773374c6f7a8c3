#include "blas/kernels/bodies.hpp"

#include "blas/kernels/multipliers.hpp"

namespace gpushim::blas {

std::string ptx_of(const Kernel& kernel) {
  constexpr int kResidentBlocks = 2;  // so a thread of the large tile has 128 registers
  Writer out;
  int shared_size = 0;
  if (kernel.kind == Kernel::Kind::kTiled) shared_size = write_tiled(out, kernel);
  if (kernel.kind == Kernel::Kind::kThin) shared_size = write_thin(out, kernel);
  if (kernel.kind == Kernel::Kind::kCopy) shared_size = write_copy(out, kernel);
  if (kernel.kind == Kernel::Kind::kFinish) write_finish(out, kernel);
  const bool bf16_mma = kernel.multiplier == Multiplier::kHalf1688 && kernel.a == Type::kBf16;
  return out.module({bf16_mma ? Writer::Target{80, "7.0"} : row_of(kernel.multiplier).target,
                     kernel.name(), kernel.kind == Kernel::Kind::kCopy ? sizeof(Copy) : sizeof(Job),
                     kernel.threads, kResidentBlocks, shared_size});
}

Position block_start(Writer& out, const Kernel& kernel) {
  const auto start = [&](const char* index, int size) {
    return out.b64("mul.wide.u32", out.b32("mov.u32", index), size);
  };
  return {start("%ctaid.x", kernel.rows), start("%ctaid.y", kernel.columns), start("%ctaid.z", 1)};
}

Value plus(Writer& out, const Value& wide, const Value& narrow) {
  return out.b64("add.s64", wide, out.b64("cvt.u64.u32", narrow));
}

Value remaining(Writer& out, std::size_t extent, const Value& start, int most) {
  const Value left = out.b64("sub.s64", out.parameter(extent), start);
  return out.b32("cvt.u32.u64", out.b64("min.s64", left, most));
}

}  // namespace gpushim::blas
