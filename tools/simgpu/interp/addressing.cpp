#include <algorithm>
#include <cstring>

#include "base/text.hpp"
#include "interp/warp.hpp"

namespace simgpu::interp {
namespace {

bool contains(const Range& range, u64 address, u64 size) {
  return address - range.begin < range.size && size <= range.size - (address - range.begin);
}

Region region_of(std::span<std::byte> bytes, u64 begin) {
  return {{begin, bytes.size()}, bytes.data()};
}

Region allocation_at(Grid& grid, u64 address, Access kind) {
  auto& recent = grid.last_allocation[static_cast<int>(kind)];
  for (const Range& range : recent) {
    if (contains(range, address, 1)) return {range, reinterpret_cast<std::byte*>(range.begin)};
  }
  const std::optional<Range> found = grid.image.memory().find(address);
  if (!found || (kind == Access::kWrite && grid.image.is_constant(address))) return {};
  std::shift_right(recent.begin(), recent.end(), 1);
  recent.front() = *found;
  return {*found, reinterpret_cast<std::byte*>(found->begin)};
}

// Fills `places`. False unless all of `lanes` are aligned and within the region.
bool place_within(const Region& region, const Address& operand, const Lanes& bases, Mask lanes,
                  u64 size, Lanes& places) {
  if (region.range.size < size) return false;
  return vectorized([&] {
    const u64 offset = operand.offset;
    const u64 mask = operand.mask & region.address_bits;
    const u64 lowest = region.range.begin;
    const u64 highest = lowest + region.range.size - size;
    const u64 to_host = reinterpret_cast<u64>(region.bytes) - lowest;
    u64 margins = 0;  // negative if any is
    u64 addresses = 0;
    const auto place = [&](unsigned lane) {
      const u64 address = (bases[lane] + offset) & mask;
      margins |= (address - lowest) | (highest - address);
      addresses |= address;
      places[lane] = address + to_host;
    };
    if (lanes == kAllLanes) {
#pragma GCC ivdep
#pragma GCC unroll 8
      for (unsigned lane = 0; lane < kWarpSize; ++lane) place(lane);
    } else {
      for (const unsigned lane : LanesOf{lanes}) place(lane);
    }
    return static_cast<i64>(margins) >= 0 && (addresses & (size - 1)) == 0;
  });
}

bool is_visible(Space space) { return space == Space::kGlobal || space == Space::kShared; }

}  // namespace

// The only region that can hold an address of a named space.
Region Warp::region_at(Space space, u64 address, Access kind, unsigned lane) {
  if (space == Space::kShared) {
    if (address - kReservedSharedBase < kReservedSharedBytes)
      return region_of(block.reserved_shared, kReservedSharedBase);
    // Compilers leave rubbish in the high half of a 64-bit shared address, and GPUs ignore it.
    return {{kSharedBase, block.shared.size()}, block.shared.data(), ones(32)};
  }
  if (space == Space::kGlobal) return allocation_at(grid, address, kind);
  if (space == Space::kConst) {
    const u64 whole = grid.image.widen_constant(address);
    if (!grid.image.is_constant(whole)) return {};
    Region region = allocation_at(grid, whole, kind);
    region.range.begin -= whole - address;
    return region;
  }
  // A call's parameters are local.
  if (space == Space::kLocal || address < kParamBase) return region_of(stacks[lane], kLocalBase);
  if (kind == Access::kWrite) return {};
  const std::span<const std::byte> parameters = grid.launch.parameters;
  return region_of({const_cast<std::byte*>(parameters.data()), parameters.size()}, kParamBase);
}

bool Warp::access_all(const Address& operand, u64 size, Access kind, Lanes& places) {
  const Lanes& bases = in(operand.base);
  const unsigned first = first_lane(active_);
  const Space first_space = space(operand, first);
  const u64 window = operand.space == Space::kGeneric ? window_of(first_space) : 0;
  Region region = region_at(first_space, operand.at(bases[first]) - window, kind, first);
  if (window != 0) region = {{region.range.begin + window, region.range.size}, region.bytes};
  if (region.bytes != stacks[first].data()) {
    if (place_within(region, operand, bases, active_, size, places)) return is_visible(first_space);
  } else if (region.bytes) {
    // Each lane has a stack of its own.
    bool fits = true;
    for (const unsigned lane : lanes()) {
      const u64 address = operand.at(bases[lane]);
      fits &= contains({region.range.begin, stacks[lane].size()}, address, size) &&
              (address & (size - 1)) == 0;
      places[lane] = reinterpret_cast<u64>(stacks[lane].data()) + address - region.range.begin;
    }
    if (fits) return false;
  }
  // The lanes reach several regions, or one of them faults.
  bool visible = false;
  for (const unsigned lane : lanes()) {
    places[lane] = reinterpret_cast<u64>(access(operand, size, kind, lane));
    visible |= is_visible(space(operand, lane));
  }
  return visible;
}

std::byte* Warp::access(Space space, u64 address, u64 size, Access kind, unsigned lane,
                        u64 alignment) {
  if (space == Space::kGeneric) {
    space = space_of(address);
    address -= window_of(space);
  }
  const Region region = region_at(space, address, kind, lane);
  const u64 heeded = address & region.address_bits;
  std::byte* bytes =
      contains(region.range, heeded, size) ? region.bytes + (heeded - region.range.begin) : nullptr;
  const bool aligned = (address & ((alignment != 0 ? alignment : size) - 1)) == 0;
  if (bytes && aligned) return bytes;
  fault(bytes ? Fault::Kind::kMisalignedAddress : Fault::Kind::kIllegalAddress, lane,
        fmt::format("{}{} bytes at {} address {}{}",
                    kind == Access::kRead ? "reading " : "writing ", size, name_of(space),
                    gpushim::hex(address), bytes ? " is misaligned" : " is out of range"));
}

std::byte* Warp::access_shared(Space space, u64 address, u64 size, unsigned lane) {
  if (space == Space::kGeneric && space_of(address) != Space::kShared) {
    fault(Fault::Kind::kIllegalAddress, lane,
          fmt::format("generic address {} is not in shared memory", gpushim::hex(address)));
  }
  return access(space, address, size, Access::kRead, lane);
}

}  // namespace simgpu::interp
