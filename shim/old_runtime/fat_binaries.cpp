#include "old_runtime/fat_binaries.hpp"

#include "capability/answers.hpp"
#include "explain/failure.hpp"
#include "modules/group_survey.hpp"
#include "modules/replacements.hpp"
#include "repair/repair_module.hpp"
#include "trace/settings.hpp"

namespace gpushim::old_runtime {
namespace {

// PTX that is repaired before anyone knows whether it will run. A library may have gigabytes.
constexpr std::uint64_t kMostInOneModule = 8 << 20;
constexpr std::uint64_t kMostInAll = 16 << 20;
constinit std::atomic<std::uint64_t> repaired_ahead{0};

std::vector<real::Device> one_gpu_of_each_kind() {
  std::vector<real::Device> kinds;
  for (const real::Device& device : real::devices()) {
    if (std::ranges::count(kinds, device.sm, &real::Device::sm) == 0) kinds.push_back(device);
  }
  return kinds;
}

// The runtime may load every module whether or not it is used, so one that is for a newer GPU must
// not decide what its group hears.
void settle_capabilities(std::span<const modules::Source> sources,
                         std::span<const real::Device> gpus) {
  for (const real::Device& gpu : gpus) {
    for (const modules::Source& source : sources) {
      const auto planned = modules::plan_module(source, gpu);
      if (planned && !planned->policy.reported && !planned->whole().methods.empty() &&
          planned->whole().assumed_sm != 0)
        capability::fix_capability(source.host_file(), gpu,
                                   modules::would_hear(source.host_file(), gpu));
    }
  }
}

// There is no context yet in which to try the result, so this takes only the surest method.
bool repair_ahead(const api::Call& call, const image::Wrapper* wrapper,
                  const modules::Source& source, const modules::ModulePlan& planned) {
  const plan::Plan& plan = planned.whole();
  if (plan.methods.empty() || plan.image->kind != image::Kind::kPtx || planned.packs ||
      !planned.plan.objects.empty())
    return false;
  const std::uint64_t size = plan.image->unpacked_size;
  if (size > kMostInOneModule || repaired_ahead.fetch_add(size) + size > kMostInAll) return false;
  const auto lowered =
      plan::Translator(*plan.image, planned.target(), toolchain::tools_in(modules::places()))
          .lower({});
  if (!lowered) return false;
  plan::KernelPlans kernel_plans = plan::plan_kernels(plan, *lowered);
  if (std::ranges::any_of(kernel_plans, [](const auto& one) { return one.second.left_out; }))
    return false;
  repair::attempt_repair(call, source, planned, {plan.status, true}, [&]() -> repair::RepairResult {
    if (auto error = modules::replace_code(wrapper, lowered->entry, std::move(kernel_plans)))
      return modules::RepairedModule::Refusal{error->message};
    return plan.methods;
  });
  return true;
}

void repair_at_first_use(const image::Wrapper* wrapper,
                         std::span<const modules::ModulePlan> plans) {
  const auto oldest = std::ranges::min(plans, {}, &modules::ModulePlan::target).target();
  if (const auto error = modules::replace_with_placeholder(wrapper, oldest))
    trace::say(error->message, {fmt::format("cannot repair device code: {}.", error->message)});
}

// nvcc's device link step adds a module with no kernels to every program.
bool has_kernels(const modules::ModulePlan& planned) {
  if (planned.whole().image) return true;
  if (planned.code.main.images.empty()) return false;
  plan::Translator reader(planned.code.main.images.front(), planned.target(),
                          toolchain::tools_in({}));
  const auto contents = reader.contents();
  return !contents || !(*contents)->kernels.empty();
}

// A static runtime fails the launches of such a module without a call that the shim could see.
void predict_failure(const api::Call& call, const modules::Source& source,
                     const modules::ModulePlan& planned, bool others_run) {
  trace::Failure failure = explain::failure_of(call, planned.whole().status);
  failure.subject = modules::subject_of(source, planned);
  failure.diagnosis = *modules::diagnosis_of(source, planned);
  failure.inferred = true;
  failure.expected = others_run;  // libraries carry modules for other GPUs, and never use them
  explain::report_unrepaired(failure, trace::record_failure(failure));
}

}  // namespace

void repair_old_code(const api::Call& call, std::span<const image::Wrapper* const> wrappers,
                     Runtime runtime) {
  const std::vector<real::Device> gpus =
      wrappers.empty() ? std::vector<real::Device>() : one_gpu_of_each_kind();
  if (gpus.empty()) return;
  std::vector<modules::Source> sources;
  for (const image::Wrapper* wrapper : wrappers)
    sources.push_back(modules::Source::from_pointer(wrapper, call.caller()));
  settle_capabilities(sources, gpus);

  std::optional<std::pair<const modules::Source*, modules::ModulePlan>> hopeless;
  bool any_runs = false;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    std::vector<modules::ModulePlan> plans;
    for (const real::Device& gpu : gpus) {
      auto planned =
          sources[i].is_nvidia_library() ? std::nullopt : modules::plan_module(sources[i], gpu);
      if (planned && !planned->damage) plans.push_back(*std::move(planned));
    }
    if (std::ranges::any_of(plans, repair::needs_attention) && trace::settings().allowed.ptx) {
      if (gpus.size() > 1 || !repair_ahead(call, wrappers[i], sources[i], plans[0]))
        repair_at_first_use(wrappers[i], plans);
      any_runs = true;
      continue;
    }
    for (const modules::ModulePlan& planned : plans) {
      const bool runs = planned.whole().cause.empty();
      any_runs = any_runs || runs;
      if (!runs && !hopeless && runtime == Runtime::kStatic && has_kernels(planned))
        hopeless.emplace(&sources[i], planned);
    }
  }
  if (hopeless) predict_failure(call, *hopeless->first, hopeless->second, any_runs);
}

}  // namespace gpushim::old_runtime
