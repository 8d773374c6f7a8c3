#pragma once

#include "inspect/verdict.hpp"

namespace gpushim::command::inspection {

// NVIDIA's libraries carry modules for single GPUs, and choose among them. So one fails only if it
// has dropped the GPU or predates it.
Judgement judge_nvidia_library(const Subject& subject, const NamedMachine& named);

// One for each of NVIDIA's libraries that the file is linked to, if its name tells that it has
// dropped the GPU.
std::vector<std::string> notes_on_needed_libraries(const Binary& binary, const NamedMachine& named);

}  // namespace gpushim::command::inspection
