#pragma once

#include <optional>
#include <string>

#include "simgpu/images/cubin.hpp"
#include "simgpu/machine/models.hpp"

namespace simgpu {

// Whether code is to be linked with more, so that it may leave symbols undefined.
enum class Linkage { kWhole, kRelocatable };

// What a real ptxas makes of `ptx` for `gpu`. Fails with INVALID_PTX and the compiler's words.
// Gives an empty cubin, after one warning, where no ptxas on this machine knows the GPU.
// `options` are those of the PTX's entry in a fat binary.
Cubin assemble(const std::string& ptx, const Gpu& gpu, Linkage linkage, std::string_view options);
Cubin assemble_kernel(const std::string& ptx, const Gpu& gpu, const std::string& kernel);
// The cubin that ptxas and the nvlink beside it make. Unset if either is missing.
std::optional<std::string> assemble_and_link(const std::string& ptx, const Gpu& gpu,
                                             bool line_info);
// Checks the syntax, and each instruction against the target, some twenty times sooner.
void parse(const std::string& ptx, const Gpu& gpu);

}  // namespace simgpu
