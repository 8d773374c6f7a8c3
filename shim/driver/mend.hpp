#pragma once

#include <functional>

#include "driver/registry.hpp"

namespace gpushim::driver {

// How the trouble with some code came to light.
struct Trouble {
  int status = 0;
  bool inferred = false;  // the program's call did not return that status
  std::string jit_log;
};

using Repaired = Result<std::vector<plan::Method>, StandIn::Refusal>;

// Records the failure, runs `repair` if the verdict allows one, and records and prints the outcome.
// If there is no repair, `defer` may yet make the code load, for packs to serve. Returns the
// failure's id if either was done.
std::optional<trace::EventId> attempt_repair(
    const api::Call& call, const Source& source, const Verdict& verdict, const Trouble& trouble,
    const std::function<Repaired()>& repair,
    const std::function<bool(const StandIn::Refusal&)>& defer = {});

// Whether the shim has something to do for this code: a repair, a refusal, or the work of packs.
bool needs_attention(const Verdict& verdict);
// Why the unit can have no stand-in, if one would split its managed variables.
std::optional<std::string> split_variables(const Unit& unit, const Verdict& verdict);

// To be asked once code has been repaired, since another thread may have asked in the meantime.
bool keeps_to_capability(const Source& source, const Verdict& verdict);
inline constexpr std::string_view kCapabilityAskedMeanwhile =
    "the program asked for the GPU's compute capability meanwhile";

// attempt_repair() with a stand-in, for the unit's side for the verdict's GPU.
Side& mend(const api::Call& call, Unit& unit, Verdict verdict, const Trouble& trouble);

// The side of a library for this GPU, judged and repaired at its first use there. Null if the
// library is fine on every GPU. `status` is that of the program's call on the original, if one was
// made.
Side* side_of_library(const api::Call& call, Unit& unit, const real::Device& device, int status);

// Judges a library's headers against every GPU, once.
Unit::Health health_of_library(Unit& unit);

// Records and prints that one kernel cannot run. Returns the status for the program.
int refuse_kernel(const api::Call& call, trace::Subject subject, const Treatment& treatment,
                  trace::EventId failure = 0);

}  // namespace gpushim::driver
