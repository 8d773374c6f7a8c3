#include "checks/code.hpp"

#include "cases/recipe.hpp"
#include "checks/cuda.hpp"
#include "image/container.hpp"
#include "plan/methods/lift.hpp"
#include "plan/methods/translator.hpp"
#include "plan/releases.hpp"
#include "ptx/header.hpp"
#include "ptx/lower.hpp"
#include "toolchain/disassembler.hpp"
#include "toolchain/system_tools.hpp"

namespace gpushim::checks {
namespace {

template <typename Thrown = std::runtime_error, typename T>
T value_of(Result<T> result) {
  if (!result) throw Thrown(result.error().message);
  return *std::move(result);
}

Rewritten rewritten(std::string ptx, const ptx::Outcome& kernel) {
  const auto& refusal = kernel.refusal;
  return {
      std::move(ptx), kernel.families,
      refusal ? fmt::format("gpushim refuses {}: {}", refusal->instruction, refusal->reason) : ""};
}

}  // namespace

Rewritten lowered_for(int sm, const std::string& ptx, const Machine& machine) {
  const ptx::Module module = value_of(ptx::read_module(ptx));
  ptx::Lowered lowered = value_of(ptx::lower_module(module, {sm, plan::max_ptx(machine.driver)}));
  return rewritten(std::move(lowered.text), lowered.kernels.at(0));
}

Rewritten lifted_from(int source, const std::string& ptx, const Machine& machine) {
  require_nvdisasm(source, machine);
  const Rewritten input = lowered_for(source, ptx, machine);
  if (!input.refusal.empty()) throw Skipped(input.refusal);
  const std::string cubin = machine_code_for(input.ptx, {source});
  plan::Translator translator(value_of<Skipped>(image::read_container(Bytes(cubin))).images.at(0),
                              {machine.gpu.sm, machine.driver},
                              toolchain::tools_in({.libraries = machine.libraries}));
  plan::Translation lifted = value_of<Skipped>(translator.lifter.lift_kernel("run"));
  Rewritten result = rewritten(std::move(lifted.entry.content), lifted.kernels.at(0));
  if (!result.refusal.empty()) throw Skipped(result.refusal);
  return result;
}

std::optional<std::string> native_form(const std::string& ptx, const Machine& machine) {
  const int sm = machine.gpu.sm;
  const ptx::Header header = value_of(ptx::read_header(ptx));
  if (sm < header.target.sm) return std::nullopt;
  std::string text =
      ptx::with_version(ptx, header, std::min(header.version, plan::max_ptx(machine.driver)));
  if (!header.target.ptx_runs_on(sm))
    text = cases::replaced(text, header.target_text, Arch{sm, Arch::Lock::kArch}.text());
  try {
    // Only the compiler knows whether the instructions fit the new header.
    if (text != ptx) load_module(text.c_str());
  } catch (const DriverError&) {
    return std::nullopt;
  }
  return text;
}

int usual_source(const Machine& machine) {
  return machine.gpu.sm == 75 || machine.gpu.sm >= 90 ? 86 : 75;
}

void require_nvdisasm(int source, const Machine& machine) {
  if (toolchain::find_disassemblers(machine.libraries, source).empty())
    throw Skipped("gpushim " + plan::no_disassembler_words(source, {}));
}

}  // namespace gpushim::checks
