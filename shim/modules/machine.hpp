#pragma once

#include "pack/pack_set.hpp"
#include "plan/plan.hpp"
#include "real/driver.hpp"
#include "toolchain/system_tools.hpp"

// What the user's settings make of this machine.
namespace gpushim::modules {

// The GPU and driver that repairs are made for: the real ones, or those of GPUSHIM_PRETEND.
plan::Machine machine_for(const real::Device& device);
plan::Machine machine_for(const real::Device& device, Version driver);
inline bool pretending() { return trace::settings().pretend_sm.has_value(); }
inline bool packs_named() {
  return !trace::settings().packs.empty() || !trace::settings().donors.empty();
}

inline plan::Skips skips_for(const std::string& file) { return {&trace::settings().skips, file}; }
inline toolchain::Places places() {
  toolchain::Places all = toolchain::places_in(trace::settings());
  all.standby = true;
  return all;
}

// The user's packs and donors. They are read at the first call, which prints their faults.
pack::PackSet& pack_set();

}  // namespace gpushim::modules
