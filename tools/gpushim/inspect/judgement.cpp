#include "inspect/judgement.hpp"

#include <array>

#include "image/empty.hpp"
#include "inspect/nvidia.hpp"
#include "plan/capability.hpp"
#include "plan/origin.hpp"
#include "plan/releases.hpp"
#include "plan/sibling.hpp"

namespace gpushim::command::inspection {
namespace {

using image::Container;
using image::Image;

struct Module {
  plan::Code code;
  plan::CodePlan plan;

  bool runs() const { return plan.whole.cause.empty(); }
  bool is_repaired() const { return !runs() && !plan.whole.methods.empty(); }
  bool fails() const { return !runs() && !is_repaired(); }
};

// As in a program that asks for the compute capability and has loaded no other device code.
plan::Told told_by(const Binary& binary, const plan::Machine& machine, plan::Mode mode) {
  plan::CapabilitySurvey survey(machine, mode);
  for (const Container& module : binary.modules) {
    survey.add(module);
    release_pages(module.bytes);
  }
  for (const Container& object : binary.objects) survey.add_substitute(object);
  if (!survey.saw_code()) {
    for (const Container& module : binary.loose) {
      if (!module.fat) survey.add(module);
    }
  }
  const auto altered = survey.altered();
  return {altered ? altered->sm : machine.sm, altered.has_value()};
}

std::vector<Module> plan_modules(const Binary& binary, const plan::Machine& machine,
                                 const plan::Policy& asked) {
  std::vector<Module> modules;
  const auto add = [&](plan::Code code) {
    Module module{std::move(code)};
    module.plan = plan::plan_for(module.code, machine, asked);
    const bool is_moot = module.fails() && !module.plan.whole.image &&
                         module.code.objects.empty() && image::has_no_code(module.code.main);
    release_pages(module.code.main.bytes);
    if (!is_moot) modules.push_back(std::move(module));
  };
  for (const Container& module : binary.modules) {
    const bool is_linked = binary.linked.contains(module.bytes.text().data());
    add({module, is_linked ? binary.objects : std::vector<Container>()});
  }
  if (binary.linked.empty()) {
    for (const Container& object : binary.objects) add({object});
  }
  // The program loads these itself, and hears of the failure even if they are empty.
  const plan::Policy unasked = asked.told->altered ? asked : plan::Policy{.mode = asked.mode};
  for (const Container& module : binary.loose)
    modules.push_back({{module}, plan::plan_for(plan::Code{module}, machine, unasked)});
  return modules;
}

std::vector<Image> ptx_to_repair(const std::vector<Module>& modules) {
  std::vector<Image> images;
  for (const Module& module : modules) {
    if (!module.is_repaired()) continue;
    const auto& objects = module.plan.objects;
    for (const plan::Plan& plan : objects.empty() ? std::vector{module.plan.whole} : objects) {
      if (plan.uses(plan::method::kLowerTarget) || plan.uses(plan::method::kLowerVersion))
        images.push_back(*plan.image);
    }
  }
  return images;
}

// Stubs are no loss: they would do no work on the GPU that they were built for either.
std::optional<Error> try_kernels(const Image& image, const plan::Machine& machine,
                                 Judgement& judgement) {
  const auto text = image::unpack(image);
  if (!text) return text.error();
  const auto module = ptx::read_module(*text);
  const auto lowered = module
                           ? ptx::lower_module(*module, {machine.sm, plan::max_ptx(machine.driver)})
                           : module.error();
  // A new header alone needs no rewriter.
  if (!lowered)
    return image.arch.ptx_runs_on(machine.sm) ? std::nullopt : std::optional(lowered.error());
  for (const ptx::Outcome& kernel : lowered->kernels) {
    ++*judgement.kernels;
    if (kernel.refusal) judgement.refused.push_back(kernel);
    judgement.emulated.insert(kernel.slow.begin(), kernel.slow.end());
  }
  return std::nullopt;
}

void try_repairs(const std::vector<Module>& modules, const plan::Machine& machine,
                 std::uint64_t most_ptx, Judgement& judgement) {
  const std::vector<Image> images = ptx_to_repair(modules);
  std::uint64_t size = 0;
  for (const Image& image : images) size += std::min(image.unpacked_size, image::kLargestImage);
  if (images.empty()) return;
  if (size > most_ptx) {
    judgement.notes.push_back(cat("Single kernels may still be refused. --deep reads its ",
                                  size >> 20, " MB of PTX and lists them."));
    return;
  }
  judgement.kernels = 0;
  std::size_t unread = 0;
  for (const Image& image : images) {
    const auto error = try_kernels(image, machine, judgement);
    release_pages(image.payload);
    if (error && unread++ == 0)
      judgement.notes.push_back(cat("Some of its PTX cannot be read: ", error->message, '.'));
  }
  unread = std::min(unread, judgement.repaired);
  judgement.repaired -= unread;
  judgement.failing += unread;
}

// The first failure that stays speaks for the file, else the first that is repaired.
plan::Diagnosis diagnose(const std::vector<Module>& modules, const Subject& subject,
                         const NamedMachine& named) {
  auto first = std::ranges::find_if(modules, &Module::fails);
  if (first == modules.end()) first = std::ranges::find_if(modules, &Module::is_repaired);
  if (first == modules.end()) return {};
  const plan::Plan& plan = first->plan.whole;
  std::vector<Image> images;
  for (const Module& module : modules) {
    if (module.plan.whole.cause != plan.cause) continue;
    std::ranges::copy(module.code.main.images, std::back_inserter(images));
    for (const Container& object : module.code.objects)
      std::ranges::copy(object.images, std::back_inserter(images));
  }
  plan::Diagnosis diagnosis =
      plan::explain(plan, {subject.path, images, named.gpu_name, named.machine, subject.package});
  diagnosis.not_repaired = plan.withheld;
  return diagnosis;
}

Verdict verdict_of(const Judgement& judgement) {
  if (judgement.failing == 0 && judgement.refused.empty())
    return judgement.repaired == 0 ? Verdict::kRuns : Verdict::kRepairable;
  const bool all_refused =
      !judgement.refused.empty() && judgement.refused.size() == judgement.kernels;
  // Of the 666 modules of Paddle's libphi.so, one from another project has code for older GPUs.
  constexpr std::size_t kNegligible = 50;
  const std::size_t working = judgement.running + (all_refused ? 0 : judgement.repaired);
  return working * kNegligible > judgement.failing ? Verdict::kPartly : Verdict::kFails;
}

Judgement judge_code(const Subject& subject, const NamedMachine& named, const Question& question) {
  const Binary& binary = subject.binary;
  const plan::Told told = told_by(binary, named.machine, question.mode);
  const auto modules = plan_modules(binary, named.machine, {.mode = question.mode, .told = told});
  Judgement judgement{.diagnosis = diagnose(modules, subject, named)};
  for (const Module& module : modules) {
    ++(module.runs() ? judgement.running : module.fails() ? judgement.failing : judgement.repaired);
    judgement.methods.insert(module.plan.whole.methods.begin(), module.plan.whole.methods.end());
  }
  try_repairs(modules, named.machine, question.most_ptx, judgement);
  judgement.verdict = verdict_of(judgement);
  if (judgement.running > 0 && judgement.verdict != Verdict::kRuns)
    judgement.diagnosis.message.insert(
        0, judgement.verdict == Verdict::kFails ? "Nearly all of " : "Part of ");
  const bool lowers_unannounced = std::ranges::any_of(modules, [&](const Module& module) {
    return module.is_repaired() && module.plan.whole.assumed_sm != 0;
  });
  if (lowers_unannounced && question.mode == plan::Mode::kSafe && !told.altered) {
    judgement.notes.emplace_back(
        "If the program asks for the compute capability before it loads this code, the repair "
        "needs GPUSHIM_REPAIR=all.");
  }
  if (judgement.methods.contains(plan::method::kSibling)) {
    judgement.notes.push_back(
        cat(plan::kSiblingCaveat, " It needs nvdisasm, and single kernels may be refused."));
  }
  return judgement;
}

int newest_gpu_of(const Binary& binary) {
  int newest = 0;
  for (const auto* containers : {&binary.modules, &binary.objects, &binary.loose}) {
    for (const Container& container : *containers) {
      for (const Image& image : container.images) newest = std::max(newest, image.arch.sm);
    }
  }
  return newest != 0 ? newest : plan::kFirstGpuOfCuda13;
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  constexpr std::array kNames = {"runs", "repairable", "partly", "fails"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

Judgement judge(const Subject& subject, NamedMachine named, const Question& question) {
  plan::Machine& machine = named.machine;
  if (machine.sm == kGpuOfEachFile) machine.sm = newest_gpu_of(subject.binary);
  // The runtime stops before it looks at any device code.
  if (const int runtime = subject.binary.runtime.major; runtime > machine.driver.major) {
    return {.verdict = Verdict::kFails,
            .diagnosis = plan::explain_old_driver(subject.path, runtime, machine.driver,
                                                  subject.package, machine.sm),
            .notes = {"On a data-centre GPU, gpushim run uses NVIDIA's compat driver if that is "
                      "installed."}};
  }
  if (plan::is_nvidia_library(subject.path)) return judge_nvidia_library(subject, named);
  Judgement judgement = judge_code(subject, named, question);
  std::ranges::move(notes_on_needed_libraries(subject.binary, named),
                    std::back_inserter(judgement.notes));
  return judgement;
}

}  // namespace gpushim::command::inspection
