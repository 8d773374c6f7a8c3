#include "driver/verdict.hpp"

#include "driver/capability.hpp"
#include "driver/reinstall.hpp"
#include "driver/treatment.hpp"
#include "trace/settings.hpp"
#include "trace/skips.hpp"

namespace gpushim::driver {
namespace {

// With -rdc, the objects hold the PTX and the main fat binary the linked machine code.
std::vector<image::Image> all_images(const plan::Code& code) {
  std::vector<image::Image> images = code.main.images;
  for (const image::Container& object : code.objects) {
    images.insert(images.end(), object.images.begin(), object.images.end());
  }
  return images;
}

}  // namespace

bool pretending() { return trace::settings().pretend_sm.has_value(); }

bool packs_named() { return !trace::settings().packs.empty() || !trace::settings().donors.empty(); }

plan::Machine machine_for(const real::Device& device) {
  return machine_for(device, real::driver_version().value_or(Version{}));
}

plan::Machine machine_for(const real::Device& device, Version driver) {
  const trace::Settings& settings = trace::settings();
  return {std::min(device.sm, settings.pretend_sm.value_or(device.sm)),
          std::min(driver, settings.pretend_driver.value_or(driver)), settings.allowed};
}

bool Verdict::overrules_driver() const {
  const bool altered = policy.told && policy.told->altered;
  return !whole().cause.empty() && whole().image && !policy.closed &&
         policy.mode != plan::Mode::kOff && (altered || pretending());
}

void heed_skips(plan::Plan& plan, const std::string& file) {
  const auto off = skipped(plan.methods, {}, file, plan.cause, plan.status);
  if (!off) return;
  plan.methods.clear();
  plan.withheld = off->refusal + '.';
}

Verdict verdict_without_code(const Source& source, const real::Device& device) {
  Verdict verdict{
      device, machine_for(device), {.mode = trace::settings().repair, .closed = source.closed()}};
  verdict.packs = packs_named() && verdict.policy.mode != plan::Mode::kOff && !source.closed() &&
                  !trace::turned_off(plan::method::kPack, {}, source.file());
  return verdict;
}

std::optional<Verdict> judge(const Source& source, const real::Device& device) {
  auto code = source.code();
  if (!code) return std::nullopt;
  Verdict verdict = verdict_without_code(source, device);
  if (*code) {
    verdict.code = **std::move(code);
    verdict.plan = plan::plan_for(verdict.code, verdict.machine, verdict.policy);
    // Finding a file's group takes time, which healthy code in a healthy process need not spend.
    const int assumed_sm = verdict.whole().assumed_sm;
    if (!source.closed() && (assumed_sm != 0 || any_capability_altered()))
      verdict.policy.told = told(source.host_file(), device, assumed_sm);
    if (verdict.policy.told)
      verdict.plan = plan::plan_for(verdict.code, verdict.machine, verdict.policy);
    heed_skips(verdict.plan.whole, source.file());
  } else {
    verdict.damage = code->error();
  }
  if (plan::Plan& plan = verdict.plan.whole;
      packs_named() && !plan.cause.empty() && plan.methods.empty() && plan.withheld.empty()) {
    if (const auto reason = trace::turned_off(plan::method::kPack, {}, source.file()))
      plan.withheld = *reason + '.';
  }
  return verdict;
}

void reconsider(Verdict& verdict, int status, std::string_view jit_log) {
  if (verdict.plan.objects.empty())
    plan::reconsider(verdict.plan.whole, status, jit_log, verdict.policy);
  const plan::Plan& plan = verdict.whole();
  if (!plan.cause.empty() || !plan.image || verdict.policy.closed) return;
  if (const auto content = image::unpack(*plan.image); !content) verdict.damage = content.error();
}

trace::Subject subject_of(const Source& source, const Verdict& verdict) {
  return {verdict.device, real::driver_version(),
          trace::Module{source.file(), source.in_memory(), all_images(verdict.code)}};
}

std::optional<plan::Diagnosis> diagnosis_of(const Source& source, const Verdict& verdict) {
  if (verdict.damage) return plan::explain_damage(source.file(), *verdict.damage);
  if (verdict.whole().cause.empty()) return std::nullopt;
  const auto images = all_images(verdict.code);
  auto diagnosis = plan::explain(verdict.whole(), {source.file(), images, verdict.device.name,
                                                   verdict.machine, package_to_reinstall(source)});
  diagnosis.not_repaired = verdict.whole().withheld;
  return diagnosis;
}

repair::Places places() { return repair::places_in(trace::settings()); }

}  // namespace gpushim::driver
