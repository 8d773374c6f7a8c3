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

// Every form of the lowered instructions but the matrix ones: forms.txt, expanded. Each is a body
// for kernel(), in a module that starts with kFormsPreamble.
struct Form {
  std::string text;
  int lowest_sm;
  std::string section;  // the comment above it
  int line;
};
std::vector<Form> read_forms();
inline constexpr std::string_view kFormsPreamble =
    ".version 8.8\n.target sm_100a\n.address_size 64\n.shared .align 16 .b8 tile[256];\n";

// What ptxas `release` ("12.9" or "12.0") has against the text: nothing if it compiles it.
std::string ptxas_errors(std::string_view release, std::string_view text, const Arch& arch,
                         const std::vector<std::string>& options = {});
bool have_ptxas();

}  // namespace gpushim::ptx

#define SKIP_WITHOUT_PTXAS() \
  if (!::gpushim::ptx::have_ptxas()) GTEST_SKIP() << "ptxas 12.9 and 12.0 are not installed"
