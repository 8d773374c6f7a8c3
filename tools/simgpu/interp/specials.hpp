#pragma once

#include <string_view>

#include "interp/warp.hpp"

namespace simgpu::interp {

struct Special {
  std::string_view name;
  u64 (*read)(const Warp& warp, unsigned lane, unsigned axis);
  bool has_axes = false;
  bool changes = false;  // while a thread runs
  bool by_lane = false;
};

const Special* find_special(std::string_view name);

}  // namespace simgpu::interp
