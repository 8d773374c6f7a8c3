#pragma once

#include <memory>
#include <stdexcept>

#include "common/device_code.hpp"
#include "ptx/lower.hpp"
#include "toolchain/subprocess.hpp"

// Real libraries as material for the rewriter. Here an error ends the run, as an exception.
namespace gpushim::corpus {

// The release of the ptxas that judges: the last that knows GPUs before sm_75.
inline constexpr Version kCuda{12, 9};

template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

// A module of a library, with the PTX of its highest target.
struct Source {
  image::Container container;
  image::Image ptx;
};

struct Library {
  explicit Library(const std::string& path);

  command::DeviceCode code;
  std::vector<Source> sources;
};

struct Parsed {
  explicit Parsed(std::string ptx);
  explicit Parsed(const Source& source) : Parsed(must(image::unpack(source.ptx))) {}
  Parsed(const Parsed&) = delete;

  std::string text;
  ptx::Module module;
};

ptx::Target target_for(int sm);

// Of the slice of one kernel.
inline bool is_refused(const ptx::Lowered& lowered) {
  return std::ranges::any_of(lowered.kernels,
                             [](const auto& one) { return one.refusal.has_value(); });
}

// Calls visit(opcode) for each word like "ld.global.f32" in a kernel and in all that it calls.
template <typename Visit>
void each_opcode(const ptx::Module& module, ptx::SymbolId kernel, Visit visit) {
  const auto in_word = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= ':') || c == '.' ||
           c == '_' || c == '%' || c == '$';
  };
  for (const ptx::SymbolId id : ptx::slice(module, {&kernel, 1})) {
    const std::string_view body = module.symbols[id].body();
    for (const char* start = body.begin(); start < body.end();) {
      const char* end = std::find_if_not(start, body.end(), in_word);
      const std::string_view word(start, end);
      if (*start >= 'a' && *start <= 'z' && word.find('.') != word.npos) visit(word);
      start = end == start ? end + 1 : end;
    }
  }
}

// `count` of the numbers below `total`, or all of them. The same on every machine for one seed.
std::vector<std::size_t> sample(std::size_t total, std::size_t count, unsigned seed);

// With an `arch` of "compute_60" it only parses and checks the PTX.
toolchain::Finished run_ptxas(const std::string& ptxas, const std::string& arch,
                              std::string_view ptx);

// Bytes of a kernel's machine code in a cubin, or in the module's own for `sm`; 0 if there is none.
std::size_t code_size(const std::string& cubin, const std::string& kernel);
std::size_t native_size(const Source& source, const std::string& kernel, int sm);
// From ptxas's "0 bytes stack frame, 8 bytes spill stores", for the kernel and each function.
double spilled_bytes(std::string_view log);

}  // namespace gpushim::corpus
