#pragma once

#include <optional>
#include <span>

#include "base/version.hpp"

// The GPUs and the CUDA releases that can be simulated.
namespace simgpu {

using gpushim::Version;

struct Gpu {
  int sm;
  const char* model;
  Version first_release;
  int multiprocessors;
  int memory_gib;
  int threads_per_sm;
  int blocks_per_sm;
  int shared_kib_per_sm;
  int shared_kib_per_block;  // with the kernel's opt-in
  int l2_kib;
  bool tegra = false;

  std::size_t memory_bytes() const { return static_cast<std::size_t>(memory_gib) << 30; }
  int reserved_shared_bytes() const { return sm >= 80 ? 1024 : 0; }
  int registers_per_block() const { return sm == 53 || sm == 62 ? 32768 : 65536; }
  // Whether the compiler of that CUDA release generates code for this GPU.
  bool compiled_by(Version release) const {
    return release >= first_release && (sm >= 75 || release.major < 13);
  }
  // The 13.0 driver is the last for the GPUs that its toolkit dropped.
  bool driven_by(Version release) const {
    return compiled_by(release) || (sm < 75 && release == Version{13, 0});
  }
};

constexpr int kWarpSize = 32;
constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr int kRegistersPerSm = 65536;
constexpr unsigned kMaxBlock[] = {1024, 1024, 64};
constexpr unsigned kMaxGrid[] = {0x7fffffff, 65535, 65535};

std::span<const Gpu> known_gpus();
// The newest PTX ISA that a CUDA release reads.
std::optional<Version> newest_ptx(Version release);
// 575 for 12.9. The release must be one that newest_ptx knows.
int driver_branch(Version release);

}  // namespace simgpu
