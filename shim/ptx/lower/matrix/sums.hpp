#pragma once

#include <vector>

#include "ptx/lower/matrix/factors.hpp"

namespace gpushim::ptx::matrix {

// The accumulators of a grid of mma, in the layout that suits the GPU, through a chain of products.
// Tiles are counted row by row. All of it comes after begin_exchange.
class Sums {
 public:
  // Only the types and the shape of `form` matter.
  Sums(const Product& form, const std::vector<Fragment>& c, int columns, Emitter& out);

  // Clears `rows` in the factors that `add` needs in registers.
  void choose_sources(Factors& factors) const;
  // Products wait for others of their kind, to share one loop with them. So the factors must be in
  // scratch registers, and `finish` must come before the memory that they name can change.
  void add(Factors factors, Emitter& out);
  void finish(Emitter& out);
  void store(const std::vector<Fragment>& d, Emitter& out);
  // Whether `add` may come again before `store`.
  bool chains() const { return method_ != Method::kPackedHalves; }

 private:
  enum class Method { kVolta, kPackedHalves, kColumnPairs, kLaneByLane };

  void exchange(bool entering, Emitter& out);

  Product form_;
  Method method_;
  int columns_;
  std::vector<Fragment> tiles_;
  std::vector<Fragment> added_last_;  // C, for packed halves
  std::vector<Factors> waiting_;
};

// A chain of one, with the factors in scratch registers.
void multiply_grid(const Product& form, const Factors& factors, const std::vector<Fragment>& c,
                   const std::vector<Fragment>& d, Emitter& out);

}  // namespace gpushim::ptx::matrix
