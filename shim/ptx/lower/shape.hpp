#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/lower/registers.hpp"
#include "ptx/scanner.hpp"

// Kernels repeat a few instructions thousands of times with other registers. So each shape is
// lowered once, with stand-ins for its registers, and the result is filled in for each use.
namespace gpushim::ptx {

struct Shape {
  // The statement with stand-ins, whose names tell their widths. Equal texts are lowered alike.
  std::string text;
  std::vector<std::string_view> registers;  // the original behind each stand-in
};

// Overwrites `shape`. False if the statement has a register that no stand-in can replace, or a name
// that could be taken for one.
bool find_shape(const Statement& statement, const Registers& registers, Shape& shape);

// A lowered shape, cut at its stand-ins.
class Stencil {
 public:
  explicit Stencil(std::string_view lowered);

  void fill(const std::vector<std::string_view>& registers, std::string& out) const;

 private:
  struct Hole {
    std::size_t at;
    std::size_t stand_in;
  };

  std::string text_;
  std::vector<Hole> holes_;
};

}  // namespace gpushim::ptx
