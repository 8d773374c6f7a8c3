#include "driver/old_runtime_code.hpp"

#include "driver/capability.hpp"
#include "driver/failure.hpp"
#include "driver/mend.hpp"
#include "driver/replacements.hpp"
#include "trace/skips.hpp"

namespace gpushim::driver {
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
void settle_capabilities(std::span<const Source> sources, std::span<const real::Device> gpus) {
  for (const real::Device& gpu : gpus) {
    for (const Source& source : sources) {
      const auto verdict = judge(source, gpu);
      if (verdict && !verdict->policy.told && !verdict->whole().methods.empty() &&
          verdict->whole().assumed_sm != 0)
        fix_capability(source.host_file(), gpu, would_hear(source.host_file(), gpu));
    }
  }
}

bool user_has_a_say(const Source& source, const plan::Plan& plan,
                    const repair::Translation& translation) {
  const auto turned_off = [&](plan::Method method) {
    return std::ranges::any_of(translation.kernels, [&](const ptx::Outcome& kernel) {
      return trace::turned_off(method, kernel.name, source.file()).has_value();
    });
  };
  return std::ranges::any_of(plan.methods, turned_off);
}

// There is no context yet in which to try the result, so this takes only the surest rung.
bool repair_ahead(const api::Call& call, const image::Wrapper* wrapper, const Source& source,
                  const Verdict& verdict) {
  const plan::Plan& plan = verdict.whole();
  if (plan.methods.empty() || plan.image->kind != image::Kind::kPtx || verdict.packs ||
      !verdict.plan.objects.empty())
    return false;
  const std::uint64_t size = plan.image->unpacked_size;
  if (size > kMostInOneModule || repaired_ahead.fetch_add(size) + size > kMostInAll) return false;
  auto lowered = repair::Translator(*plan.image, verdict.target(), places()).lower({});
  if (!lowered || user_has_a_say(source, plan, *lowered) || refusals_in(*lowered) > 0) return false;
  attempt_repair(call, source, verdict, {plan.status, true}, [&]() -> Repaired {
    const repair::Candidate candidate{.translation = *std::move(lowered)};
    Treatments treatments;
    add_treatments(treatments, candidate, plan, plan.status);
    if (auto error = replace_code(wrapper, candidate.translation.entry, std::move(treatments)))
      return StandIn::Refusal{error->message};
    return plan.methods;
  });
  return true;
}

void repair_at_first_use(const image::Wrapper* wrapper, std::span<const Verdict> verdicts) {
  const auto oldest = std::ranges::min(verdicts, {}, &Verdict::target).target();
  if (const auto error = replace_with_placeholder(wrapper, oldest))
    trace::say(error->message, {cat("cannot repair device code: ", error->message, '.')});
}

// nvcc's device link step adds a module with no kernels to every program.
bool has_kernels(const Verdict& verdict) {
  if (verdict.whole().image) return true;
  if (verdict.code.main.images.empty()) return false;
  repair::Translator reader(verdict.code.main.images.front(), verdict.target(), {});
  const auto contents = reader.contents();
  return !contents || !(*contents)->kernels.empty();
}

// A static runtime fails the launches of such a module without a call that the shim could see.
void predict_failure(const api::Call& call, const Source& source, const Verdict& verdict,
                     bool others_run) {
  trace::Failure failure = failure_of(call, verdict.whole().status);
  failure.subject = subject_of(source, verdict);
  failure.diagnosis = *diagnosis_of(source, verdict);
  failure.inferred = true;
  failure.expected = others_run;  // libraries carry modules for other GPUs, and never use them
  leave_standing(failure, trace::record_failure(failure));
}

}  // namespace

void repair_old_code(const api::Call& call, std::span<const image::Wrapper* const> wrappers,
                     Runtime runtime) {
  const std::vector<real::Device> gpus =
      wrappers.empty() ? std::vector<real::Device>() : one_gpu_of_each_kind();
  if (gpus.empty()) return;
  std::vector<Source> sources;
  for (const image::Wrapper* wrapper : wrappers)
    sources.push_back(Source::from_pointer(wrapper, call.caller()));
  settle_capabilities(sources, gpus);

  std::optional<std::pair<const Source*, Verdict>> hopeless;
  bool any_runs = false;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    std::vector<Verdict> verdicts;
    for (const real::Device& gpu : gpus) {
      auto verdict = sources[i].closed() ? std::nullopt : judge(sources[i], gpu);
      if (verdict && !verdict->damage) verdicts.push_back(*std::move(verdict));
    }
    if (std::ranges::any_of(verdicts, needs_attention) && trace::settings().allowed.ptx) {
      if (gpus.size() > 1 || !repair_ahead(call, wrappers[i], sources[i], verdicts[0]))
        repair_at_first_use(wrappers[i], verdicts);
      any_runs = true;
      continue;
    }
    for (const Verdict& verdict : verdicts) {
      const bool runs = verdict.whole().cause.empty();
      any_runs = any_runs || runs;
      if (!runs && !hopeless && runtime == Runtime::kStatic && has_kernels(verdict))
        hopeless.emplace(&sources[i], verdict);
    }
  }
  if (hopeless) predict_failure(call, *hopeless->first, hopeless->second, any_runs);
}

}  // namespace gpushim::driver
