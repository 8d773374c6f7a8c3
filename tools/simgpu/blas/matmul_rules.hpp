#pragma once

#include "simgpu/blas/descriptors.hpp"
#include "simgpu/blas/product.hpp"

// Which products cuBLASLt takes.
namespace simgpu::blas {

struct Problem {
  Matmul matmul;
  Layout a, b, c, d;
};

// The product that these descriptors ask for, without its matrices' addresses, alpha or beta.
// Refuses one that contradicts itself, or that this release cannot make on this GPU.
Product judge(const Problem& problem, int sm);
// What the address of a matrix must be a multiple of.
Index alignment_of(const Problem& problem, const Layout& layout);

}  // namespace simgpu::blas
