#include "modules/jit_options.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "real/memory.hpp"

namespace gpushim::modules {
namespace {

constexpr std::size_t kLogSize = 8192;
constexpr unsigned kMostOptions = 256;
constexpr unsigned kRegistersOfBlock = 65536;

bool is_error_log(CUjit_option name) {
  return name == CU_JIT_ERROR_LOG_BUFFER || name == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES;
}

bool refers_to_memory(CUjit_option name) {
  return (name >= CU_JIT_WALL_TIME && name <= CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) ||
         (name >= CU_JIT_GLOBAL_SYMBOL_NAMES && name <= CU_JIT_GLOBAL_SYMBOL_COUNT) ||
         (name >= CU_JIT_REFERENCED_KERNEL_NAMES && name <= CU_JIT_REFERENCED_VARIABLE_COUNT);
}

}  // namespace

JitOptions::JitOptions(const CUjit_option* names, void** values, unsigned count)
    : programs_values_(values) {
  const Bytes name_bytes = real::readable(names, std::min(count, kMostOptions) * sizeof *names);
  const Bytes value_bytes = real::readable(values, std::min(count, kMostOptions) * sizeof(void*));
  for (std::size_t i = 0;; ++i) {
    const auto name = name_bytes.read<CUjit_option>(i * sizeof *names);
    const auto value = value_bytes.read<std::uintptr_t>(i * sizeof(void*));
    if (!name || !value) return;
    names_.push_back(*name);
    values_.push_back(reinterpret_cast<void*>(*value));
  }
}

void JitOptions::detach() {
  programs_values_ = nullptr;
  for (std::size_t i = names_.size(); i-- > 0;) {
    if (!refers_to_memory(names_[i])) continue;
    names_.erase(names_.begin() + static_cast<std::ptrdiff_t>(i));
    values_.erase(values_.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

JitOptions::Arguments JitOptions::arguments() const {
  Arguments made{.log = std::vector<char>(kLogSize)};
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (is_error_log(names_[i])) continue;
    made.names.push_back(names_[i]);
    made.values.push_back(values_[i]);
  }
  made.names.insert(made.names.end(),
                    {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES});
  made.values.insert(made.values.end(), {made.log.data(), reinterpret_cast<void*>(kLogSize - 1)});
  return made;
}

void* JitOptions::value_of(CUjit_option name) const {
  const auto found = std::ranges::find(names_, name);
  return found != names_.end() ? values_[found - names_.begin()] : nullptr;
}

// The higher bits mark an `a` or `f` target.
int JitOptions::target_sm() const {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(value_of(CU_JIT_TARGET)) & 0xffff);
}

std::vector<std::string> JitOptions::for_ptxas() const {
  std::vector<std::string> options;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const auto value = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(values_[i]));
    if (names_[i] == CU_JIT_OPTIMIZATION_LEVEL)
      options.push_back(fmt::format("--opt-level={}", value));
    if (value == 0) continue;
    if (names_[i] == CU_JIT_MAX_REGISTERS)
      options.push_back(fmt::format("--maxrregcount={}", value));
    // Unlike --maxntid, this option does not forbid larger blocks.
    if (names_[i] == CU_JIT_THREADS_PER_BLOCK && value_of(CU_JIT_MAX_REGISTERS) == nullptr)
      options.push_back(
          fmt::format("--maxrregcount={}", std::min(255U, kRegistersOfBlock / value / 8 * 8)));
    if (names_[i] == CU_JIT_CACHE_MODE)
      options.push_back(
          fmt::format("--def-load-cache={}", value == CU_JIT_CACHE_OPTION_CG ? "cg" : "ca"));
  }
  return options;
}

char* JitOptions::programs_error_log() const {
  const bool has_room = value_of(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) != nullptr;
  return has_room ? static_cast<char*>(value_of(CU_JIT_ERROR_LOG_BUFFER)) : nullptr;
}

void JitOptions::report_success(const std::vector<void*>& results) const {
  if (programs_values_ == nullptr) return;
  auto result = results.begin();
  for (std::size_t i = 0; i < names_.size(); ++i) {
    if (names_[i] == CU_JIT_ERROR_LOG_BUFFER) continue;
    void* value = is_error_log(names_[i]) ? nullptr : *result++;
    if (programs_values_[i] != value) programs_values_[i] = value;
  }
  if (char* log = programs_error_log()) *log = '\0';
}

std::string JitOptions::Arguments::error_log() const { return std::string(trim(log.data())); }

}  // namespace gpushim::modules
