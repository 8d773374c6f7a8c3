#pragma once

#include "interp/warp.hpp"

namespace simgpu::interp {

// Faults unless mbarrier.init has made one at the address.
Mbarrier& find_mbarrier(Warp& warp, const Address& address, unsigned lane);
// Adds to the counts that the phase waits for, and starts the next phase if both are then zero.
void update_mbarrier(Warp& warp, unsigned lane, Mbarrier& barrier, i64 arrivals, i64 transactions);

}  // namespace simgpu::interp
