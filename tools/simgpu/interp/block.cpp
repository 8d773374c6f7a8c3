#include "interp/block.hpp"

namespace simgpu::interp {

void resize_with_poison(std::vector<std::byte>& bytes, std::size_t size) {
  std::size_t at = bytes.size();
  bytes.resize(size);
  while (at < size) {
    if (at % sizeof kPoison == 0 && size - at >= sizeof kPoison) {
      std::memcpy(&bytes[at], &kPoison, sizeof kPoison);
      at += sizeof kPoison;
    } else {
      bytes[at] = static_cast<std::byte>(kPoison >> at % sizeof kPoison * 8);
      ++at;
    }
  }
}

void Block::reset(u64 number) {
  const auto& size = grid.launch.grid;
  index = {static_cast<unsigned>(number % size[0]),
           static_cast<unsigned>(number / size[0] % size[1]),
           static_cast<unsigned>(number / size[0] / size[1])};
  shared.clear();
  reserved_shared.clear();
  resize_with_poison(shared, grid.layout.dynamic_shared_offset + grid.launch.dynamic_shared_bytes);
  barriers = {};
  mbarriers.clear();
}

void Block::release_barriers() {
  for (Barrier& barrier : barriers) {
    const unsigned expected = barrier.expected != 0 ? barrier.expected : live_warps * kWarpSize;
    if (barrier.arrived == 0 || barrier.arrived < expected) continue;
    for (const auto& waiter : barrier.waiters) waiter(barrier);
    barrier.waiters.clear();
    barrier = {.waiters = std::move(barrier.waiters)};
  }
}

}  // namespace simgpu::interp
