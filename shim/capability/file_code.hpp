#pragma once

#include <cstdint>
#include <string>

#include "plan/capability.hpp"

// The device code that a loaded file has on disk, since section headers are not loaded.
namespace gpushim::capability {

enum class CodeForm {
  kFatBinaries,  // what nvcc puts in sections of their own
  kPtxStrings,   // plain data, as candle keeps its kernels; finding them takes a search
};

// About how many bytes of it. 0 if the file has none, or cannot be read.
std::uint64_t device_code_size(const std::string& path, CodeForm form);

void add_device_code(const std::string& path, CodeForm form, plan::CapabilitySurvey& survey);

}  // namespace gpushim::capability
