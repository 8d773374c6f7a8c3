#include "prepare/preparation.hpp"

#include <ranges>

#include "plan/apply_plan.hpp"
#include "plan/capability.hpp"
#include "plan/kernel_plan.hpp"
#include "plan/methods/table.hpp"
#include "plan/origin.hpp"
#include "toolchain/disassembler.hpp"

namespace gpushim::command {
namespace {

bool same_image(const plan::Plan& left, const plan::Plan& right) {
  return left.image && right.image &&
         left.image->payload.text().data() == right.image->payload.text().data();
}

// The parts that the shim would load, each with whether it would need a compiler for it.
std::map<std::size_t, bool> wanted_parts(const plan::Contents& contents, const Request& request) {
  std::map<std::size_t, bool> parts;
  for (const auto& [name, part] : contents.part_of) {
    if (request.every_kernel || request.kernels.contains(name))
      parts[part] |= request.compiled.contains(name);
  }
  return parts;
}

// True if the cache had it.
bool translate(const Job& job, plan::Translator& translator, plan::Selection selection,
               bool needs_compiler, Prepared& prepared) {
  // In the driver's place: it took what the trace says it took.
  const auto attempt = [&](const plan::Candidate& candidate) -> std::optional<Error> {
    if (!needs_compiler || !candidate.translation.compiler.empty()) return std::nullopt;
    const auto compiled = plan::kCompileRow.make(job.plan, translator, selection).value_or(Error{});
    return compiled ? Error{"the driver cannot compile it"} : compiled.error();
  };
  const auto taken = plan::apply_plan(job.plan, translator, selection, attempt);
  if (!taken) {
    prepared.errors.insert(taken.error().message);
    return false;
  }
  for (const ptx::Outcome& kernel : taken->translation.kernels) {
    if (plan_kernel(job.plan, kernel.name, &kernel).left_out) {
      prepared.refused.push_back(kernel);
    } else {
      ++prepared.kernels;
      prepared.already_cached += taken->translation.cached ? 1 : 0;
    }
  }
  return taken->translation.cached;
}

}  // namespace

void Prepared::add(Prepared other) {
  kernels += other.kernels;
  already_cached += other.already_cached;
  modules_without_need += other.modules_without_need;
  modules_without_repair += other.modules_without_repair;
  refused.insert(refused.end(), other.refused.begin(), other.refused.end());
  if (not_repaired.empty()) not_repaired = std::move(other.not_repaired);
  errors.merge(other.errors);
  names.merge(other.names);
  keys.insert(keys.end(), other.keys.begin(), other.keys.end());
}

std::vector<Job> jobs_for(const std::string& path, const DeviceCode& code, plan::Target target,
                          const Request& request, const toolchain::Places& places) {
  const plan::Machine machine{
      target.sm, target.driver, {}, toolchain::disassembler_check(places.libraries)};
  const plan::Mode mode = request.siblings ? plan::Mode::kAll : plan::Mode::kSafe;
  plan::Policy unasked{.mode = mode, .is_nvidia_library = plan::is_nvidia_library(path)};
  plan::Policy asked = unasked;
  if (const auto reported = plan::capability_for(code.modules, code.objects, machine, unasked);
      reported.altered)
    asked.reported = reported;

  std::vector<Job> jobs;
  const auto add = [&](const image::Container& container, bool is_object) {
    if (container.images.empty()) return;
    unasked.may_lift = asked.may_lift = !is_object;
    const bool relocatable = is_object || request.linked;
    plan::Plan plan = plan::plan_for(container, machine, unasked);
    if (request.too_old) plan_for_old_ptx(plan, unasked);
    // Which image is lowered can depend on whether the program has asked for the capability yet.
    const plan::Plan other = plan::plan_for(container, machine, asked);
    if (!other.methods.empty() && !same_image(other, plan))
      jobs.push_back({other, target, &request, relocatable});
    jobs.push_back({plan, target, &request, relocatable});
  };
  for (const image::Container& module : code.modules) add(module, false);
  for (const image::Container& object : code.objects) add(object, true);
  return jobs;
}

Prepared run_job(const Job& job, const toolchain::Places& places, const AfterPart& after_part) {
  const Request& request = *job.request;
  if (job.plan.cause.empty()) return {.modules_without_need = 1};
  if (job.plan.methods.empty())
    return {.modules_without_repair = 1, .not_repaired = job.plan.not_repaired};
  const bool rewrites = plan::needs_rewriting(job.plan, job.target.sm) ||
                        job.plan.uses(plan::method::kLift) ||
                        !plan::caveat_of(job.plan.methods).empty();
  const bool compiles = request.compiled.contains("") && job.plan.uses(plan::method::kLowerVersion);
  const bool has_ptx = job.plan.image->kind == image::Kind::kPtx;
  if (!rewrites && !compiles && (request.kernels.empty() || !has_ptx))
    return {.modules_without_need = 1};

  Prepared prepared;
  const auto tools = toolchain::tools_in(places);
  plan::Translator translator(*job.plan.image, job.target, tools);
  const auto contents = translator.contents();
  if (!contents) return {.errors = {contents.error().message}};
  for (const std::string& name : request.kernels) {
    if ((*contents)->part_of.contains(name)) prepared.names.insert(name);
  }
  const bool in_parts =
      !job.relocatable && !job.plan.uses(plan::method::kSibling) && (*contents)->part_count > 1;
  if (compiles || (rewrites && !in_parts)) {
    const bool cached =
        translate(job, translator, {.relocatable = job.relocatable}, compiles, prepared);
    after_part(in_parts ? 1 : 0, cached);
  }
  if (in_parts) {
    const auto wanted = wanted_parts(**contents, request);
    const auto numbers = std::views::keys(wanted);
    translator.lifter.expect({numbers.begin(), numbers.end()});
    for (std::size_t left = wanted.size(); const auto& [part, needs_compiler] : wanted)
      after_part(--left, translate(job, translator, {.part = part}, needs_compiler, prepared));
  }
  prepared.keys = tools->keys;
  return prepared;
}

}  // namespace gpushim::command
