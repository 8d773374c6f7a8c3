#include "plan/methods/spill.hpp"

#include "ptx/spill/spill.hpp"

namespace gpushim::plan {
namespace {

// A refusal is a translation too, so that the cache has it.
Result<Translation> spill_lowered(Result<Translation> lowered, const std::string& kernel,
                                  ptx::SpillRoom room) {
  if (!lowered) return lowered;
  std::erase_if(lowered->kernels, [&](const ptx::Outcome& one) { return one.name != kernel; });
  if (lowered->kernels.empty()) return make_error("its PTX lacks {}", demangle(kernel));
  std::optional<ptx::Refusal>& refusal = lowered->kernels.front().refusal;
  // The kernel itself was lowered, so this comes from asking for plain accesses.
  if (refusal) refusal->reason = ptx::kOnlyInRealMemory;
  auto spilled = refusal ? *refusal : ptx::spill_shared(lowered->entry.content, kernel, room);
  lowered->entry.content = spilled ? std::move(spilled->text) : "";
  if (spilled) {
    lowered->spill = std::move(spilled->facts);
  } else {
    refusal = spilled.error();
  }
  return lowered;
}

}  // namespace

Result<Translation> spill_kernel(const Plan& plan, Translator& translator,
                                 const std::string& kernel, ptx::SpillRoom room) {
  const bool is_lifted = plan.uses(method::kLift);
  const std::string what =
      fmt::format("{} in {} bytes of shared memory, with {} threads, for CUDA {}", kernel,
                  room.shared_bytes, room.threads, translator.target.driver.text());
  auto made = translator.cached(what, {}, is_lifted, [&] {
    return spill_lowered(is_lifted ? translator.lifter.lift_kernel(kernel, ptx::Accesses::kPlain)
                                   : translator.lower_kernel(kernel, ptx::Accesses::kPlain),
                         kernel, room);
  });
  if (!made || refusals_in(*made) == 0) return made;
  const ptx::Refusal& refusal = *made->kernels.front().refusal;
  return make_error("{}: {}", refusal.instruction, refusal.reason);
}

}  // namespace gpushim::plan
