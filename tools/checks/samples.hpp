#pragma once

#include <string>
#include <string_view>

#include "base/arch.hpp"
#include "base/version.hpp"

// Small modules whose results can be worked out by hand. Each kernel takes (int* out, int value).
namespace gpushim::checks {

struct Sample {
  Version version;
  Arch target;
  std::string kernels;

  std::string ptx() const;
  // As the shim writes one. `options` are for the compiler.
  std::string fat_binary(std::string_view options = {}) const;
};

// `body` finds %value set, and leaves the result in %result. It has %r0 to %r3, %f0 to %f2, %h and
// %p.
std::string sample_kernel(std::string_view name, std::string_view body);

// twice_plus_bias gives 2 * value + bias, which starts as 5. raise_bias adds value to that.
Sample bias_sample(Version version, Arch target);
// The same, as PTX that this driver is too old for.
Sample too_new_sample(int gpu, Version driver);

// What the kernel writes.
int result_of(void* kernel, int value, unsigned threads = 1);

}  // namespace gpushim::checks
