#pragma once

#include <functional>

#include "blas/kernels/share.hpp"

// The tiled GEMM's operands in shared memory. A slice of one is made of cells, each with the
// neighbouring k of one line that a multiplier takes at once. Neighbouring lines lie side by side.
namespace gpushim::blas {

struct Slices {
  explicit Slices(const Kernel& kernel);

  Type type;  // of the elements there
  int cell_depth;
  int cell_size;  // in bytes, like the rest
  int pitch;      // from a cell to the next of its line
  int size;       // of one operand's slice
};

// Brings one operand's slices to shared memory.
class Feed {
 public:
  // Starts to load the first slice. `offset` is the operand's place in the first buffer.
  Feed(Writer& out, const Kernel& kernel, const Factor& factor, const Value& depth, int offset);

  // Starts to load the next one.
  void fetch_if(const Value& wanted);
  // Stores what has come, and turns to the other buffer.
  void put(const Value& to_other_buffer);

 private:
  void fetch(const std::function<Value(int k)>& is_wanted);
  // `words` have `count` neighbouring k of one line, packed as in global memory.
  void put_packed(const Value& place, int offset, const Values& words, int count);

  Writer& out_;
  Slices slices_;
  Factor factor_;
  int lines_apart_;
  Value lines_left_, source_, place_;
  std::vector<Values> held_;
};

}  // namespace gpushim::blas
