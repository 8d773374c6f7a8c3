#pragma once

#include <string>
#include <string_view>

#include "ptx/divergence/values.hpp"

namespace gpushim::ptx {

// A kernel's body, made to fail its launch with a message unless its blocks have `shape`.
std::string with_block_shape_guard(std::string_view kernel, std::string_view body,
                                   divergence::BlockShape shape);

// What a module with such a kernel needs before it.
inline constexpr std::string_view kAssertDeclaration =
    ".extern .func __assertfail(.param .b64 message, .param .b64 file, .param .b32 line, "
    ".param .b64 function, .param .b64 character_size);\n";

}  // namespace gpushim::ptx
