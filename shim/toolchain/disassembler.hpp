#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace gpushim::toolchain {

// Each nvdisasm that can be started, those in or under `folders` first. A process searches once.
std::vector<std::string> find_disassemblers(const std::vector<std::string>& folders);
// Without those whose release has dropped the GPU `source`.
std::vector<std::string> find_disassemblers(const std::vector<std::string>& folders, int source);

// For a plan::Machine.
inline std::function<bool(int)> disassembler_check(std::vector<std::string> folders) {
  return [folders = std::move(folders)](int source) {
    return !find_disassemblers(folders, source).empty();
  };
}

// What it prints for `input`, which is a cubin unless the options say otherwise. Given the
// `last_address` that a whole listing has, as it is printed, one that is on standby may serve.
Result<std::string> run_nvdisasm(const std::string& nvdisasm, std::vector<std::string> options,
                                 std::string_view input, std::string_view last_address = {});

}  // namespace gpushim::toolchain
