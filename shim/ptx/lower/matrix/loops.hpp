#pragma once

#include <functional>
#include <vector>

#include "ptx/lower/matrix/factors.hpp"

// The loops that keep a replacement short.
namespace gpushim::ptx::matrix {

// A loop that the whole warp runs `count` times, with #r_turn counting from 0.
class TurnLoop {
 public:
  TurnLoop(int count, Emitter& out);
  void close();

 private:
  Emitter& out_;
  int count_;
  std::string label_;
};

// Whether they differ only in the names of their registers.
bool are_alike(Factors first, Factors second);

// Has `multiply` write the code for any one of `steps`, which are alike, and runs it for each.
void in_one_loop(std::vector<Factors> steps, const std::function<void(const Factors&)>& multiply,
                 Emitter& out);

}  // namespace gpushim::ptx::matrix
