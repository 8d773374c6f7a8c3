// The same cases, compiled by the driver for another GPU, lifted, and held to the same models.
#include <algorithm>

#include "cases/recipe.hpp"
#include "checks/code.hpp"
#include "checks/cuda.hpp"

namespace gpushim::checks {
namespace {

using enum ptx::Family;

// nvdisasm takes half a second for each, so they are few. Each has forms that the others lack.
// A fault of the driver's compiler would count against lifting, which rules out atom.add.f16:
// for sm_75, ptxas 12.0 stores an unrelated register at an odd element.
constexpr std::pair<ptx::Family, std::string_view> kLiftedCases[] = {
    {kLiftedIntegers, "mad.hi.u64"},
    {kLiftedIntegers, "clz.b64"},
    {kLiftedIntegers, "dp4a.s32.s32"},
    {kLiftedIntegers, "szext.clamp.s32"},
    {kLiftedFloats, "div.rn.f32"},
    {kLiftedFloats, "sqrt.rn.f32"},
    {kLiftedFloats, "min.ftz.NaN.f32"},
    {kLiftedFloats, "set.lt.bf16.f64"},
    {kLiftedHalves, "fma.rn.f16x2"},
    {kLiftedHalves, "set.le.f16x2.f16x2"},
    {kLiftedConversions, "cvt.rn.f16x2.f32"},
    {kLiftedConversions, "cvt.rni.s32.bf16"},
    {kLiftedConversions, "cvt.rp.bf16.s32"},
    {kLiftedMemory, "st.release.cta.v2.u32 on shared memory"},
    {kLiftedMemory, "atom.global.add.f64 under contention"},
    {kLiftedMemory, "atom.acq_rel.global.add.u32"},
    {kLiftedWarps, "redux.sync.min.s32 among lanes in a branch"},
    {kLiftedWarps, "match.all.sync.b32 among whole warps"},
    {kLiftedMatrices, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"},
    {kLiftedMatrices, "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32"},
    {kLiftedMatrices, "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16"},
    {kLiftedCopies, "cp.async.ca.shared.global 16"},
    {kLiftedCopies, "cp.async.ca.shared.global 16, %p1"},
    {kLiftedMaxwell, "mad.lo.u64"},
    {kLiftedMaxwell, "div.rn.f32"},
    {kLiftedMaxwell, "shfl.bfly.b32 among lanes in a branch"},
};

int source_for(ptx::Family family, const Machine& machine) {
  if (family == kLiftedMaxwell) return machine.gpu.sm == 61 ? 52 : 61;
  if (family == kLiftedCopies) return machine.gpu.sm == 86 ? 80 : 86;
  return usual_source(machine);
}

void try_lifted(ptx::Family family, const cases::Case& c, const Machine& machine) {
  const Rewritten lifted = lifted_from(source_for(family, machine), c.ptx, machine);
  if ((lifted.families & bit_of(family)) == 0)
    throw Skipped("the driver's compiler did without these forms");
  expect_right(c, lifted.ptx.c_str());
}

}  // namespace

Checks lifting_checks() {
  cases::Recipes recipes = cases::all_recipes();
  std::ranges::move(cases::ordinary(), std::back_inserter(recipes));
  std::ranges::move(cases::recipes_of(matrix_cases::all_cases()), std::back_inserter(recipes));
  Checks checks;
  for (const auto& [family, name] : kLiftedCases) {
    const auto recipe = std::ranges::find(recipes, name, &cases::Recipe::name);
    if (recipe == recipes.end()) throw std::logic_error(fmt::format("no case is named {}", name));
    checks.push_back(
        simple_check(name_of(family), fmt::format("{}, in {}", name, name_of(family)),
                     [family = family, make = recipe->make](const Machine& machine, Finding&) {
                       try_lifted(family, make(), machine);
                     }));
  }
  return checks;
}

}  // namespace gpushim::checks
