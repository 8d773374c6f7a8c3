#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "image/image.hpp"
#include "repair/cache.hpp"
#include "trace/settings.hpp"

namespace gpushim::repair {

// A ptxas on this machine.
struct Compiler {
  std::string path;
  Version cuda;
  std::string build;  // "12.9.86"
};

// All that can be found, those in or under `folders` first. A process searches once, and `cache`
// saves starting each to ask for its version.
std::vector<Compiler> find_compilers(const std::vector<std::string>& folders, const Cache& cache);

// A toolkit's program such as nvdisasm, in the places and the order that compilers are sought in.
std::vector<std::string> find_programs(std::string_view name,
                                       const std::vector<std::string>& folders);

// Of those whose cubins this driver loads, that read newer PTX than it does and that know the GPU:
// the first that reads `ptx`, or else the newest.
std::optional<Compiler> choose_compiler(const std::vector<Compiler>& compilers, int sm,
                                        Version driver, Version ptx);

// The ptxas options that nvcc left in the image's fat-binary entry, such as "-maxrregcount=40".
Result<std::vector<std::string>> options_in(const image::Image& image);

// The cubin.
Result<std::string> assemble(const Compiler& compiler, std::string_view ptx, Arch arch,
                             const std::vector<std::string>& options);

}  // namespace gpushim::repair
