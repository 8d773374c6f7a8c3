#include "prepare/preparation.hpp"

#include "plan/capability.hpp"
#include "plan/origin.hpp"
#include "repair/rungs.hpp"

namespace gpushim::command {
namespace {

bool same_image(const plan::Plan& left, const plan::Plan& right) {
  return left.image && right.image &&
         left.image->payload.text().data() == right.image->payload.text().data();
}

// The parts that the shim would load, each with whether it would need a compiler for it.
std::map<std::size_t, bool> wanted_parts(const repair::Contents& contents, const Need& need) {
  std::map<std::size_t, bool> parts;
  for (const auto& [name, part] : contents.part_of) {
    if (need.every_kernel || need.kernels.contains(name))
      parts[part] |= need.compiled.contains(name);
  }
  return parts;
}

void translate(const Job& job, repair::Translator& translator, repair::Selection selection,
               bool needs_compiler, Prepared& prepared) {
  // In the driver's place: it took what the trace says it took.
  const auto attempt = [&](const repair::Candidate& candidate) -> std::optional<Error> {
    if (!needs_compiler || !candidate.translation.compiler.empty()) return std::nullopt;
    const auto compiled = translator.compile(selection);
    return compiled ? Error{"the driver cannot compile it"} : compiled.error();
  };
  const auto taken = repair::climb(job.plan, translator, job.target, selection, attempt);
  if (!taken) {
    prepared.errors.insert(taken.error().message);
    return;
  }
  for (const ptx::Outcome& kernel : taken->translation.kernels) {
    if (kernel.refusal) {
      prepared.refused.push_back(kernel);
    } else {
      ++prepared.kernels;
      prepared.already_cached += taken->translation.cached ? 1 : 0;
    }
  }
}

}  // namespace

void Prepared::add(Prepared other) {
  kernels += other.kernels;
  already_cached += other.already_cached;
  modules_without_need += other.modules_without_need;
  modules_without_repair += other.modules_without_repair;
  refused.insert(refused.end(), other.refused.begin(), other.refused.end());
  if (withheld.empty()) withheld = std::move(other.withheld);
  errors.merge(other.errors);
  names.merge(other.names);
  keys.insert(keys.end(), other.keys.begin(), other.keys.end());
}

std::vector<Job> jobs_for(const std::string& path, const DeviceCode& code, repair::Target target,
                          const Need& need) {
  const plan::Machine machine{target.sm, target.driver};
  const plan::Mode mode = need.siblings ? plan::Mode::kAll : plan::Mode::kSafe;
  plan::CapabilitySurvey survey(machine, mode);
  for (const image::Container& module : code.modules) survey.add(module);
  for (const image::Container& object : code.objects) survey.add_substitute(object);
  const plan::Policy unasked{.mode = mode, .closed = plan::is_nvidia_library(path)};
  plan::Policy asked = unasked;
  if (const auto told = survey.altered()) asked.told = plan::Told{told->sm, true};

  std::vector<Job> jobs;
  const auto add = [&](const image::Container& container, bool relocatable) {
    if (container.images.empty()) return;
    plan::Plan plan = plan::plan_for(container, machine, unasked);
    if (need.too_old && plan.cause.empty() && plan.image->kind == image::Kind::kPtx)
      plan = {plan::cause::kPtxTooOld, 0, plan.image, {plan::method::kLowerTarget}};
    // Which image is lowered can depend on whether the program has asked for the capability yet.
    const plan::Plan other = plan::plan_for(container, machine, asked);
    if (!other.methods.empty() && !same_image(other, plan))
      jobs.push_back({other, target, &need, relocatable});
    jobs.push_back({plan, target, &need, relocatable});
  };
  for (const image::Container& module : code.modules) add(module, need.linked);
  for (const image::Container& object : code.objects) add(object, true);
  return jobs;
}

// This follows StandIn::start(), in shim/driver/stand_in.cpp.
Prepared carry_out(const Job& job, const repair::Places& places) {
  const Need& need = *job.need;
  if (job.plan.cause.empty()) return {.modules_without_need = 1};
  if (job.plan.methods.empty()) return {.modules_without_repair = 1, .withheld = job.plan.withheld};
  const bool rewrites =
      repair::needs_rewriting(job.plan, job.target) || job.plan.uses(plan::method::kSibling);
  const bool compiles = need.compiled.contains("") && job.plan.uses(plan::method::kLowerVersion);
  const bool has_ptx = job.plan.image->kind == image::Kind::kPtx;
  if (!rewrites && !compiles && (need.kernels.empty() || !has_ptx))
    return {.modules_without_need = 1};

  Prepared prepared;
  repair::Translator translator(*job.plan.image, job.target, places);
  const auto contents = translator.contents();
  if (!contents) return {.errors = {contents.error().message}};
  for (const std::string& name : need.kernels) {
    if ((*contents)->part_of.contains(name)) prepared.names.insert(name);
  }
  const bool in_parts = !job.relocatable && (*contents)->part_count > 1;
  if (compiles || (rewrites && !in_parts))
    translate(job, translator, {.relocatable = job.relocatable}, compiles, prepared);
  if (in_parts) {
    for (const auto& [part, needs_compiler] : wanted_parts(**contents, need))
      translate(job, translator, {.part = part}, needs_compiler, prepared);
  }
  prepared.keys = translator.keys();
  return prepared;
}

}  // namespace gpushim::command
