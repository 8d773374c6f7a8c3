#pragma once

#include <optional>

#include "ptx/divergence/reconvergence.hpp"
#include "ptx/divergence/values.hpp"

namespace gpushim::ptx::divergence {

// A program in SSA form, with what does not depend on the launch.
struct Kernel {
  // Nothing, if the budget is spent.
  static std::optional<Kernel> prepare(Program program, Budget& budget);

  Program program;
  Graph graph;
  Reconvergence reconvergence;
};

// Which values and branches are uniform across a warp that runs one side of a branch at a time.
class Uniformity {
 public:
  Uniformity(const Kernel& kernel, BlockShape shape, Budget& budget);

  // Of what branches, member masks and addresses of accesses depend on; as seen in `block`.
  Value value(Id op, Id block) const;
  const Value& condition(Id block) const { return values_[program_.blocks[block].ops.back()]; }
  // The lanes that can take a block's first or second way out.
  Mask lanes(Id block, std::size_t side) const;
  // Whether lanes that are together in this block can leave it in different directions.
  bool diverges(Id block) const;

 private:
  void find_needed_ops();
  bool update(Id block);
  Value merged(Id phi) const;
  void note_divergence(Id block, LaneBits varies);

  const Program& program_;
  const Graph& graph_;
  const Reconvergence& reconvergence_;
  BlockShape shape_;
  Budget& budget_;
  std::vector<Value> values_;
  std::vector<bool> needed_;
  std::vector<Id> changed_at_;  // by op, on the clock; 0 before it has a value
  std::vector<Id> updated_at_;  // by block
  Id clock_ = 0;
  std::vector<Mask> lanes_;         // that can be in each block
  std::vector<LaneBits> splits_;    // what each block's branch tells apart
  std::vector<LaneBits> arrivals_;  // the same, of lanes that come to a block by different ways
  std::vector<LaneBits> exits_;     // and of those that leave a loop in different iterations
};

}  // namespace gpushim::ptx::divergence
