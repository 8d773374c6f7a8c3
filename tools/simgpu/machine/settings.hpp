#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "simgpu/machine/models.hpp"

namespace simgpu {

// The calls between loading a library and running one of its kernels, in order.
enum class Stage { kLoad, kGetKernel, kGetFunction, kLaunch };

struct InjectedFailure {
  std::string call;  // a base name or an exact entry point
  int status = 0;
  unsigned long nth = 0;  // 0 for every time
};

// The PTX that a cubin was built from. Without `cubin`, it is matched by target and kernel names.
struct CubinSource {
  std::string cubin;
  std::string ptx;
};

// A GPU in the machine. Its place there gives it a PCI bus and a UUID.
struct Card {
  int bus() const { return index + 1; }
  std::string name() const;
  std::array<unsigned char, 16> uuid() const;
  // Whether `text` is its PCI address, as [domain:]bus:device[.function].
  bool is_at(const char* text) const;

  const Gpu* gpu = nullptr;
  int index = 0;
};

// The simulated machine, as the SIMGPU_* and CUDA_* variables describe it.
struct Settings {
  std::vector<Card> installed;
  std::vector<Card> gpus;  // those that CUDA_VISIBLE_DEVICES leaves
  Version driver;
  std::vector<InjectedFailure> failures;
  std::vector<std::pair<std::string, std::string>> miscompilations;
  std::string log;
  Stage lazy_error = Stage::kGetFunction;
  bool eager = false;
  bool force_ptx = false;
  bool disable_ptx = false;
  std::string ptxas;
  std::vector<CubinSource> cubin_sources;
  bool bundled_ptx = false;

  int driver_number() const { return driver.major * 1000 + driver.minor * 10; }
};

// Separates the values of a repeatable option in its variable.
constexpr char kListSeparator = '\n';

// An environment variable, or `fallback` where it is unset or empty.
std::string variable(const char* name, const char* fallback = "");
inline bool replaces_libraries() { return variable("SIMGPU_LIBRARIES") == "1"; }
gpushim::Result<Settings> read_settings();
// This process's settings. Bad ones end it, since no answer could be trusted.
const Settings& settings();

}  // namespace simgpu
