#include "interp/specials.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace simgpu::interp {
namespace {

template <u64 kValue>
u64 always(const Warp&, unsigned, unsigned) {
  return kValue;
}
u64 block_index(const Warp& warp, unsigned, unsigned axis) { return warp.block.index[axis]; }
u64 grid_size(const Warp& warp, unsigned, unsigned axis) { return warp.grid.launch.grid[axis]; }
u64 shared_size(const Warp& warp, unsigned, unsigned) { return warp.block.shared.size(); }
u64 time(const Warp& warp, unsigned, unsigned) { return warp.grid.clock; }
u64 time_high(const Warp& warp, unsigned, unsigned) { return warp.grid.clock >> 32; }

u64 reserved_shared(const Warp& warp, unsigned, unsigned) {
  warp.block.reserved_shared.resize(kReservedSharedBytes);
  return kReservedSharedBase;
}

constexpr Special of_lane(std::string_view name, decltype(Special::read) read,
                          bool has_axes = false) {
  return {.name = name, .read = read, .has_axes = has_axes, .by_lane = true};
}

// Each block is a cluster of its own, as in a launch that asks for no clusters.
constexpr Special kSpecials[] = {
    of_lane(
        "%tid",
        [](const Warp& warp, unsigned lane, unsigned axis) -> u64 {
          return warp.thread_index(lane)[axis];
        },
        true),
    {"%ntid",
     [](const Warp& warp, unsigned, unsigned axis) -> u64 { return warp.grid.launch.block[axis]; },
     true},
    {"%ctaid", block_index, true},
    {"%nctaid", grid_size, true},
    {"%clusterid", block_index, true},
    {"%nclusterid", grid_size, true},
    {"%cluster_ctaid", always<0>, true},
    {"%cluster_nctaid", always<1>, true},
    {"%cluster_ctarank", always<0>},
    {"%cluster_nctarank", always<1>},
    {"%is_explicit_cluster", always<0>},
    of_lane("%laneid", [](const Warp&, unsigned lane, unsigned) -> u64 { return lane; }),
    {"%warpid", [](const Warp& warp, unsigned, unsigned) -> u64 { return warp.index; }},
    {"%nwarpid", always<64>},
    {"%smid", always<0>},
    {"%nsmid", always<1>},
    {"%gridid", always<1>},
    of_lane("%lanemask_eq",
            [](const Warp&, unsigned lane, unsigned) -> u64 { return lane_bit(lane); }),
    of_lane("%lanemask_lt", [](const Warp&, unsigned lane, unsigned) { return ones(lane); }),
    of_lane("%lanemask_le", [](const Warp&, unsigned lane, unsigned) { return ones(lane + 1); }),
    of_lane("%lanemask_ge", [](const Warp&, unsigned lane, unsigned) { return ~ones(lane); }),
    of_lane("%lanemask_gt", [](const Warp&, unsigned lane, unsigned) { return ~ones(lane + 1); }),
    {"%dynamic_smem_size",
     [](const Warp& warp, unsigned, unsigned) -> u64 {
       return warp.grid.launch.dynamic_shared_bytes;
     }},
    {"%total_smem_size", shared_size},
    {"%aggr_smem_size", shared_size},
    {"%reserved_smem_offset_begin", reserved_shared},
    {"%reserved_smem_offset_0", reserved_shared},
    {"%reserved_smem_offset_1", reserved_shared},
    {"%reserved_smem_offset_end", always<kReservedSharedBase + kReservedSharedBytes>},
    {"%reserved_smem_offset_cap", always<kReservedSharedBytes>},
    {"%clock", time, false, true},
    {"%clock64", time, false, true},
    {"%clock_hi", time_high, false, true},
    {"%globaltimer", time, false, true},
    {"%globaltimer_lo", time, false, true},
    {"%globaltimer_hi", time_high, false, true},
    {"%current_graph_exec", always<0>}};

// %envreg0 and on, and the performance counters, which nothing here counts.
constexpr Special kUnset{"", always<0>};

bool is_numbered(std::string_view name, std::string_view prefix, unsigned count) {
  if (!name.starts_with(prefix)) return false;
  if (name.ends_with("_64")) name.remove_suffix(3);
  return gpushim::parse_number<unsigned>(name.substr(prefix.size())).value_or(count) < count;
}

}  // namespace

const Special* find_special(std::string_view name) {
  if (is_numbered(name, "%envreg", 32) || is_numbered(name, "%pm", 8)) return &kUnset;
  const Special* found = std::ranges::find(kSpecials, name, &Special::name);
  return found == std::end(kSpecials) ? nullptr : found;
}

}  // namespace simgpu::interp
