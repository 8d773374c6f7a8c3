#pragma once

#include "interp/decoder.hpp"

// Cache hints, which change no result.
namespace simgpu::interp {

// Call it once the other operands have been taken.
inline void take_cache_policy(Decoder& d) {
  if (d.take("L2::cache_hint")) d.source(kB64);
}

inline void take_prefetch_size(Decoder& d) { d.take("L2::64B L2::128B L2::256B"); }

}  // namespace simgpu::interp
