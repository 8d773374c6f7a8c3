#pragma once

#include <string>
#include <vector>

// What generated kernels are made of. Each statement has one defined result, whatever the schedule.
namespace gpushim::mixed {

// The threads that are known to be at a place together.
enum class Together { kLanes, kWarp, kBlock };

// A statement's text has
//   %h0, %r0, %f0, %d0, %fd0, %p0 ...  registers with values, which the generator chooses anew;
//   %t, %u (32 bits), %th, %tg (16), %w (64), %q (.pred)  scratch that nothing reads later;
//   "@ " before an instruction that may get a guard, and %members for the lanes that reach it;
//   %own (global), %mine (shared) and %either (generic): the thread's 32 bytes;
//   %half (global) and %halfs (shared): its 16 bits, beside those of its neighbour;
//   %barrier: its mbarrier;  %tile: its warp's 1,024 shared bytes;
//   %common: 64 global bytes that all update;  %in and %values: what nothing writes.
struct Family {
  Together needs = Together::kLanes;
  // One of the rows is drawn, then one of its spellings, so that many spellings weigh no more.
  std::vector<std::vector<std::string>> rows;
  bool any_aliasing = false;  // two registers of a statement may be the same one
  bool waits = false;         // refused before sm_70
};

const std::vector<Family>& families();

// The input has arbitrary bits up to kTame. Then come kTameBytes for each of these types, of
// numbers from 1 to 2 with two bits of fraction and either sign, whose sums of products are exact.
inline constexpr int kTame = 8192;
inline constexpr int kTameBytes = 1024;
struct TameType {
  const char* names;
  unsigned long long keep, set;  // the bits that may vary, and those that are 1, in 64
};
inline constexpr TameType kTameTypes[] = {
    {"f16", 0x8300830083008300, 0x3c003c003c003c00},
    {"bf16", 0x8060806080608060, 0x3f803f803f803f80},
    {"f32|tf32", 0x8060000080600000, 0x3f8000003f800000},
    {"f64", 0x800c000000000000, 0x3ff0000000000000},
    {"e4m3", 0x8686868686868686, 0x3838383838383838},
    {"e5m2", 0x8383838383838383, 0x3c3c3c3c3c3c3c3c},
};

std::vector<std::vector<std::string>> product_rows();

}  // namespace gpushim::mixed
