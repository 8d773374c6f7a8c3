#pragma once

#include <optional>

#include "driver/source.hpp"
#include "repair/translator.hpp"
#include "trace/events.hpp"

namespace gpushim::driver {

// What the shim makes of a program's code on one GPU.
struct Verdict {
  real::Device device;
  plan::Machine machine;
  plan::Policy policy;
  plan::Code code;
  plan::CodePlan plan;
  std::optional<Error> damage;
  bool packs = false;  // some are named, and may serve this code

  const plan::Plan& whole() const { return plan.whole; }
  repair::Target target() const { return {machine.sm, machine.driver}; }
  // Whether the shim must step in even where the driver takes the code.
  bool overrules_driver() const;
};

// The GPU and driver that repairs are made for: the real ones, or those of GPUSHIM_PRETEND.
plan::Machine machine_for(const real::Device& device);
plan::Machine machine_for(const real::Device& device, Version driver);
bool pretending();
bool packs_named();

// Unset if the code's bytes are gone.
std::optional<Verdict> judge(const Source& source, const real::Device& device);
Verdict verdict_without_code(const Source& source, const real::Device& device);

// Withholds a repair that GPUSHIM_SKIP turns off for this file.
void heed_skips(plan::Plan& plan, const std::string& file);

// Takes in what only the driver could tell: it rejected code whose headers seemed fit.
void reconsider(Verdict& verdict, int status, std::string_view jit_log);

trace::Subject subject_of(const Source& source, const Verdict& verdict);
// Unset if nothing in the code's headers explains a failure.
std::optional<plan::Diagnosis> diagnosis_of(const Source& source, const Verdict& verdict);

repair::Places places();

}  // namespace gpushim::driver
