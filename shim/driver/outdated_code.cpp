#include "driver/outdated_code.hpp"

#include <algorithm>

#include "driver/capability.hpp"
#include "driver/supplies.hpp"
#include "driver/verdict.hpp"
#include "trace/settings.hpp"

namespace gpushim::driver {
namespace {

const StandIn* stand_in_on(const Unit& unit, const real::Device& device) {
  const auto side = unit.sides.find(device.sm);
  return side != unit.sides.end() ? side->second.stand_in.get() : nullptr;
}

bool is_in_use(const Unit& unit, const real::Device& device) {
  if (trace::settings().repair != plan::Mode::kSafe || unit.source.closed()) return false;
  const auto side = unit.sides.find(device.sm);
  return unit.ran_as_given || unit.supplies.contains(device.sm) ||
         (side != unit.sides.end() && side->second.refused_with == 0);
}

Arch target_of_plan(const plan::Plan& plan) { return plan.image ? plan.image->arch : Arch(); }

bool is_outdated_by(const Unit& unit, const real::Device& device, plan::Told answer) {
  if (const auto supplies = unit.supplies.find(device.sm);
      supplies != unit.supplies.end() && supplies->second->assumed_other_than(answer.sm))
    return true;
  const StandIn* stand_in = stand_in_on(unit, device);
  if (stand_in != nullptr ? stand_in->is_hollow() : !answer.altered) return false;
  const auto code = unit.source.code();
  if (!code) return true;  // its bytes are gone, so nothing shows that it is the same
  if (!*code) return false;
  const plan::Machine machine = machine_for(device);
  const plan::Plan now = plan::plan_for(**code, machine, {.told = answer}).whole;
  const plan::Plan before =
      stand_in != nullptr ? stand_in->verdict().whole() : plan::plan_for(**code, machine, {}).whole;
  return !now.withheld.empty() || target_of_plan(now) != target_of_plan(before);
}

}  // namespace

bool would_outdate_code(const Group& group, const real::Device& device, plan::Told answer) {
  return std::ranges::any_of(registry().units(), [&](const auto& unit) {
    if (!group.has(unit->source.host_file())) return false;
    const std::lock_guard lock(unit->mutex);
    return is_in_use(*unit, device) && is_outdated_by(*unit, device, answer);
  });
}

void stop_if_outdated(Unit& unit, const real::Device& device) {
  const std::lock_guard lock(unit.mutex);
  if (!is_in_use(unit, device)) return;
  const StandIn* stand_in = stand_in_on(unit, device);
  const int assumed_sm = stand_in != nullptr ? stand_in->verdict().whole().assumed_sm : 0;
  const auto answer = told(unit.source.host_file(), device, assumed_sm);
  if (!answer || !is_outdated_by(unit, device, *answer)) return;
  const int earlier = unit.outlawed_on.exchange(device.sm);
  if (earlier != 0 && earlier != device.sm) unit.outlawed_on = Unit::kEveryKind;
  watch_launches();
}

void stop_outdated_code(const real::Device& device) {
  for (const auto& unit : registry().units()) stop_if_outdated(*unit, device);
}

}  // namespace gpushim::driver
