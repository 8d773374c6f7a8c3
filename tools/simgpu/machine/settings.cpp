#include "simgpu/machine/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/arch.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

using gpushim::Error;
using gpushim::parse_number;
using gpushim::Result;
using gpushim::split;
using gpushim::trim;

Result<const Gpu*> parse_gpu(std::string_view text, Version driver) {
  const auto arch = gpushim::Arch::parse(text);
  std::string known;
  for (const Gpu& gpu : known_gpus()) {
    known += fmt::format(" sm_{}", gpu.sm);
    if (!arch || arch->sm != gpu.sm) continue;
    if (gpu.driven_by(driver)) return &gpu;
    return Error{fmt::format("--gpu: a CUDA {} driver does not support sm_{}, which needs {}{}",
                             driver.text(), gpu.sm, gpu.first_release.text(),
                             gpu.sm < 75 ? " to 13.0" : " or later")};
  }
  return Error{fmt::format("--gpu: '{}' is not one of{} none", text, known)};
}

// As in the real driver, the list ends at its first invalid index.
std::vector<Card> visible(const std::vector<Card>& installed) {
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return installed;
  std::vector<Card> gpus;
  for (const std::string_view item : split(list, ',')) {
    const auto index = parse_number<std::size_t>(trim(item));
    if (!index || *index >= installed.size()) break;
    gpus.push_back(installed[*index]);
  }
  return gpus;
}

Result<InjectedFailure> parse_failure(std::string_view text) {
  const Error error{fmt::format("--fail: '{}' is not NAME=CODE[@N], such as cuMemAlloc=2@3", text)};
  const std::size_t equals = text.find('=');
  if (equals == text.npos || !text.starts_with("cu")) return error;
  const std::string_view rest = text.substr(equals + 1);
  const std::size_t at_sign = rest.find('@');
  const std::string_view code = rest.substr(0, at_sign);
  const int status = status_named(code).value_or(parse_number<int>(code).value_or(0));
  const unsigned long nth =
      at_sign == rest.npos ? 0 : parse_number<unsigned long>(rest.substr(at_sign + 1)).value_or(0);
  if (status <= 0 || (at_sign != rest.npos && nth == 0)) return error;
  return InjectedFailure{std::string(text.substr(0, equals)), status, nth};
}

Result<CubinSource> parse_cubin_source(const std::string& text) {
  const auto readable = [](const std::string& path) { return access(path.c_str(), R_OK) == 0; };
  if (readable(text)) return CubinSource{"", text};
  const std::size_t equals = text.find('=');
  if (equals != text.npos) {
    CubinSource source{text.substr(0, equals), text.substr(equals + 1)};
    if (readable(source.cubin) && readable(source.ptx)) return source;
  }
  return Error{fmt::format("--cubin-ptx: cannot read '{}'", text)};
}

Result<Stage> parse_stage(std::string_view text) {
  constexpr std::string_view kNames[] = {"load", "get-kernel", "get-function", "launch"};
  const auto* found = std::ranges::find(kNames, text);
  if (found != std::end(kNames)) return static_cast<Stage>(found - kNames);
  return Error{
      fmt::format("--lazy-error: '{}' is not load, get-kernel, get-function or launch", text)};
}

}  // namespace

std::string Card::name() const { return fmt::format("{} (simulated)", gpu->model); }

std::array<unsigned char, 16> Card::uuid() const {
  std::array<unsigned char, 16> bytes{'s', 'i', 'm', 'g', 'p', 'u'};
  bytes[14] = gpu->sm;
  bytes[15] = index;
  return bytes;
}

bool Card::is_at(const char* text) const {
  const std::string_view address = text;
  std::vector<unsigned long> numbers;
  for (const std::string_view part : split(address.substr(0, address.find('.')), ':')) {
    numbers.push_back(std::strtoul(std::string(part).c_str(), nullptr, 16));
  }
  if (numbers.size() == 2) numbers.insert(numbers.begin(), 0);
  return numbers == std::vector<unsigned long>{0, static_cast<unsigned long>(bus()), 0};
}

std::string variable(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

Result<Settings> read_settings() {
  Settings result;
  const std::string release = variable("SIMGPU_DRIVER", "13.0");
  result.driver = Version::parse(trim(release)).value_or(Version{});
  if (!newest_ptx(result.driver)) {
    return Error{fmt::format("--driver: '{}' is not a CUDA release from 10.0 to 13.5", release)};
  }

  const std::string gpus = variable("SIMGPU_GPU", "sm_80");
  for (const std::string_view item : split(gpus, ',')) {
    if (item == "none") continue;
    const auto gpu = parse_gpu(item, result.driver);
    if (!gpu) return gpu.error();
    result.installed.push_back({*gpu, static_cast<int>(result.installed.size())});
  }
  result.gpus = visible(result.installed);

  const std::string failures = variable("SIMGPU_FAIL");
  for (const std::string_view item : split(failures, kListSeparator)) {
    const auto failure = parse_failure(item);
    if (!failure) return failure.error();
    result.failures.push_back(*failure);
  }

  const std::string faults = variable("SIMGPU_MISCOMPILE");
  for (const std::string_view item : split(faults, kListSeparator)) {
    const std::size_t equals = item.find('=');
    if (equals == 0 || equals == item.npos)
      return Error{fmt::format("--miscompile: '{}' is not OLD=NEW", item)};
    result.miscompilations.emplace_back(item.substr(0, equals), item.substr(equals + 1));
  }

  const std::string sources = variable("SIMGPU_CUBIN_PTX");
  for (const std::string_view item : split(sources, kListSeparator)) {
    const auto source = parse_cubin_source(std::string(item));
    if (!source) return source.error();
    result.cubin_sources.push_back(*source);
  }

  const auto stage = parse_stage(variable("SIMGPU_LAZY_ERROR", "get-function"));
  if (!stage) return stage.error();
  result.eager = gpushim::lower_case(variable("CUDA_MODULE_LOADING")) == "eager";
  result.lazy_error = result.eager ? Stage::kLoad : *stage;

  result.ptxas = variable("SIMGPU_PTXAS");
  if (!result.ptxas.empty() && access(result.ptxas.c_str(), X_OK) != 0) {
    return Error{fmt::format("--ptxas: cannot run '{}'", result.ptxas)};
  }
  result.log = variable("SIMGPU_LOG");
  result.bundled_ptx = variable("SIMGPU_BUNDLED_PTX") == "1";
  result.force_ptx = variable("CUDA_FORCE_PTX_JIT") == "1";
  result.disable_ptx = variable("CUDA_DISABLE_PTX_JIT") == "1";
  return result;
}

const Settings& settings() {
  // Never destroyed: programs call the driver from their own destructors.
  static const auto& result = *new Result<Settings>(read_settings());
  if (!result) {
    warn(result.error().message);
    std::_Exit(2);
  }
  return *result;
}

}  // namespace simgpu
