#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptx/lower.hpp"

namespace gpushim::ptx {

inline constexpr std::string_view kHeader = ".version 8.8\n.target sm_120\n.address_size 64\n";

// A kernel with one pointer parameter, `out`, and the registers %p0.. (.pred), %h0.. (.b16), %r0..
// (.b32), %f0.. (.f32), %d0.. (.b64) and %fd0.. (.f64), 32 of each.
std::string kernel(std::string_view name, std::string_view body);

// The whole of `text`, lowered. Throws if that fails.
Lowered lowered(std::string_view text, int sm, Version max_ptx = {8, 8});

// "add<.rn|>.<f16|bf16> a;" gives four instructions.
std::vector<std::string> expand(std::string_view form);

// What ptxas `release` ("12.9" or "12.0") has against the text: nothing if it compiles it.
std::string ptxas_errors(std::string_view release, std::string_view text, const Arch& arch,
                         const std::vector<std::string>& options = {});
bool have_ptxas();

}  // namespace gpushim::ptx

#define SKIP_WITHOUT_PTXAS() \
  if (!::gpushim::ptx::have_ptxas()) GTEST_SKIP() << "ptxas 12.9 and 12.0 are not installed"
