// The functions of libcublas or libcublasLt that are not simulated.

#include "simgpu/machine/unsimulated.hpp"

#include "simgpu/blas/library.hpp"

namespace simgpu::blas {
namespace {

int refuse(const char* name) {
  say_not_simulated(name);
  return call(name, [] { demand(false, kNotSupported); });
}

}  // namespace

#include "unsimulated.inc"

}  // namespace simgpu::blas
