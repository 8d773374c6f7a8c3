#include <array>

#include "ptx/lower.hpp"
#include "ptx/spill/spill.hpp"
#include "targets.hpp"

namespace gpushim::fuzz {
namespace {

using namespace gpushim::ptx;

// One for each input, chosen by its length, so that a mutation moves it to another.
constexpr std::array<Target, 11> kTargets = {{{50, {8, 8}},
                                              {53, {6, 3}},
                                              {60, {8, 8}},
                                              {61, {7, 0}},
                                              {70, {8, 0}},
                                              {75, {6, 3}},
                                              {75, {9, 0}},
                                              {80, {7, 0}},
                                              {86, {8, 8}},
                                              {90, {7, 8}},
                                              {120, {9, 0}}}};

void check(const Lowered& lowered, const Target& target) {
  const auto header = read_header(lowered.text);
  require(header && header->version <= target.max_ptx && header->target.ptx_runs_on(target.sm),
          "the lowered text is not for the target");
}

}  // namespace

void ptx(Bytes input) {
  const auto module = read_module(input.text());
  if (!module) return;
  const Target& target = kTargets[input.size() % kTargets.size()];
  const auto relabelled = read_header(with_version(input.text(), module->header, target.max_ptx));
  require(relabelled && relabelled->version == target.max_ptx, "the new .version is not read back");

  const Parts parts = cut_into_parts(*module);
  for (const SymbolId id : module->kernels) {
    require(parts.number_of(module->symbols[id].name).has_value(), "a kernel is in no part");
  }
  const auto whole = lower_module(*module, target);
  if (!whole) return;
  check(*whole, target);
  require(whole->kernels.size() == module->kernels.size(), "a kernel has no outcome");
  if (parts.all.size() > 1) check(*lower_part(*module, parts.all.back(), target), target);

  if (module->kernels.empty()) return;
  const std::string_view kernel = module->symbols[module->kernels.back()].name;
  const auto plain = lower_kernel(*module, kernel, {target.sm, target.max_ptx, Accesses::kPlain});
  if (!plain) return;
  if (const auto copy = spill_shared(plain->text, kernel, {most_shared_bytes(target.sm), 1024}))
    require(static_cast<bool>(read_header(copy->text)), "the spilled copy has no header");
}

}  // namespace gpushim::fuzz
