#include "plan/methods/lift.hpp"

#include <tuple>

#include "image/empty.hpp"
#include "plan/install/commands.hpp"
#include "plan/methods/method.hpp"
#include "sass/lift.hpp"

// PTX that is made from another GPU's machine code, and then lowered like any other.
namespace gpushim::plan {
namespace {

int distance_between(int source, int gpu) {
  // Volta's code assumes more shared memory than Turing's, and its matrix products are lifted four
  // times over. So for an older GPU it is the greater change.
  constexpr int kJustAfterTuring = 76;
  const bool is_volta = source == 70 || source == 72;
  return std::abs((is_volta && gpu < 70 ? kJustAfterTuring : source) - gpu);
}

bool is_readable(int source, const Machine& machine) {
  return machine.has_disassembler && machine.has_disassembler(source);
}

}  // namespace

bool needs_lifting(const image::Image& image, const Machine& machine) {
  // The driver must be free to compile the result, and the user must not have hidden the source.
  return image.kind == image::Kind::kCubin && sass::can_lift(image.arch) && machine.allowed.cubin &&
         machine.allowed.ptx && machine.sm >= kLowestTarget &&
         (!image.arch.cubin_runs_on(machine.sm) || too_new(image, machine.driver));
}

int capability_for_lifted(int source, int gpu) {
  // An sm_86 runs this code too, and a host half that hears it chooses sizes that fit.
  return source == 80 && gpu > 86 && most_shared_bytes(gpu) < most_shared_bytes(source) ? 86
                                                                                        : source;
}

std::vector<int> rank_sources(std::vector<int> sources, int gpu, int distance) {
  std::erase_if(sources, [&](int source) { return distance_between(source, gpu) >= distance; });
  std::ranges::sort(sources, {}, [&](int source) {
    const bool is_own = Arch{source}.cubin_runs_on(gpu);  // but too new for the driver
    const bool fits =
        most_shared_bytes(capability_for_lifted(source, gpu)) <= most_shared_bytes(gpu);
    return std::tuple(!is_own, !fits, source / 10 != gpu / 10, distance_between(source, gpu),
                      source);
  });
  return sources;
}

const image::Image* best_to_lift(const image::Container& container, const Machine& machine,
                                 int distance) {
  std::vector<int> sources;
  for (const image::Image& image : container.images) {
    if (needs_lifting(image, machine)) sources.push_back(image.arch.sm);
  }
  sources = rank_sources(std::move(sources), machine.sm, distance);
  if (sources.empty()) return nullptr;
  auto best = std::ranges::find_if(sources, [&](int one) { return is_readable(one, machine); });
  if (best == sources.end()) best = std::ranges::min_element(sources, {}, needs_old_disassembler);
  return &*std::ranges::find_if(container.images, [&](const image::Image& image) {
    return image.arch.sm == *best && needs_lifting(image, machine);
  });
}

bool is_worth_lifting(const image::Image& cubin) {
  if (!image::has_no_code({.images = {cubin}})) return true;
  const auto bytes = image::unpack(cubin);
  const auto module = bytes ? sass::read_module(Bytes(*bytes)) : bytes.error();
  return module && !module->parts.empty();
}

std::optional<std::string> obstacle_to_lifting(int source, const Machine& machine,
                                               const Skips& skips) {
  if (const auto reason = skips.forbid(method::kLift)) return *reason + '.';
  if (is_readable(source, machine)) return std::nullopt;
  return "gpushim can translate its machine code for this GPU, but " +
         no_disassembler_words(source, skips.file);
}

bool needs_old_disassembler(int source) { return source < kFirstGpuOfCuda13; }

std::string no_disassembler_words(int source, std::string_view file, std::string_view complaint) {
  const std::string detail = complaint.empty() ? "" : fmt::format(" ({})", complaint);
  if (!needs_old_disassembler(source)) {
    return fmt::format(
        "found no nvdisasm to read it with{}. Install one: `pip install nvidia-cuda-nvdisasm`.",
        detail);
  }
  return fmt::format(
      "found no nvdisasm that reads sm_{}{}, which needs that of CUDA 12. Install one: `gpushim "
      "fix{}`, or `conda install -c conda-forge cuda-nvdisasm=12.9`.",
      source, detail, file.empty() ? "" : ' ' + shell_word(file));
}

extern constinit const MethodRow kLiftRow{
    .name = method::kLift,
    // An image that could be lifted may be in the plan to be relabelled.
    .is_needed = [](const Plan& plan, const image::Container&,
                    const Machine&) { return plan.uses(method::kLift); },
    .make = [](const Plan& plan, Translator& translator,
               Selection selection) -> std::optional<Result<Translation>> {
      if (!plan.uses(method::kLift)) return std::nullopt;
      return translator.cached("lifted PTX for CUDA " + translator.target.driver.text(), selection,
                               true, [&] { return translator.lifter.lift(selection.part); });
    }};

}  // namespace gpushim::plan
