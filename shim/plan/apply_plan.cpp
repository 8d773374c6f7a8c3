#include "plan/apply_plan.hpp"

#include "base/text.hpp"
#include "plan/methods/table.hpp"

namespace gpushim::plan {

Candidate candidate_of(const Plan& plan, Translation translation) {
  const image::Entry& entry = translation.entry;
  // A cubin's entry says nothing that is true of the PTX that is lifted from it.
  const bool fat = !plan.uses(method::kLift) &&
                   (entry.original.entry_header.size() > 0 ||
                    (entry.kind == image::Kind::kPtx && !entry.original.options.empty()));
  std::string bytes =
      fat ? image::write_fatbin({&translation.entry, 1}) : std::move(translation.entry.content);
  translation.entry.content = {};
  return {std::move(bytes), std::move(translation), plan.methods};
}

Result<Candidate> apply_plan(const Plan& plan, Translator& translator, Selection selection,
                             const Attempt& attempt) {
  std::optional<Error> first_error;
  const auto is_taken = [&](const Candidate& candidate) {
    const auto error = attempt ? attempt(candidate) : std::nullopt;
    if (!first_error) first_error = error;
    return !error;
  };
  std::vector<Candidate> incomplete;
  for (const MethodRow* row : kMethodTable) {
    if (row->make == nullptr || (row->is_needed == nullptr && plan.skips.forbid(row->name)))
      continue;
    auto made = row->make(plan, translator, selection);
    // Nothing shows which other objects' kernels will call its functions.
    if (made && *made && selection.relocatable) {
      if (auto reason = plan.skips.forbid((*made)->families)) made = Error{*std::move(reason)};
    }
    if (made && !*made && !first_error && incomplete.empty()) first_error = made->error();
    if (!made || !*made) continue;
    Candidate candidate = candidate_of(plan, **std::move(made));
    // Headers cannot show that it is needed, so it is not in the plan, and it needs no older
    // header.
    if (row->is_needed == nullptr) {
      std::erase(candidate.methods, method::kLowerVersion);
      candidate.methods.push_back(row->name);
    }
    if (refusals_in(candidate.translation) > 0) {
      incomplete.push_back(std::move(candidate));
    } else if (is_taken(candidate)) {
      return candidate;
    }
  }
  std::ranges::stable_sort(incomplete, {}, [](auto& one) { return refusals_in(one.translation); });
  const auto best = std::ranges::find_if(incomplete, is_taken);
  if (best == incomplete.end()) return first_error.value_or(Error{"no method applies to it"});
  return std::move(*best);
}

bool is_repaired_in_parts(const Plan& plan, Translator& translator) {
  const bool is_rewritten = needs_rewriting(plan, translator.target.sm) || plan.uses(method::kLift);
  const auto contents = is_rewritten ? translator.contents() : Error{};
  return contents && (*contents)->part_count > 1;
}

std::string empty_module(Target target) {
  constexpr int kKnownToEveryCompiler = 75;
  return fmt::format(".version 6.3\n.target sm_{}\n.address_size 64\n",
                     std::min(target.sm, kKnownToEveryCompiler));
}

std::string trap_module(Target target, const std::string& kernel) {
  return fmt::format("{}.visible .entry {}() {{ trap; }}\n", empty_module(target), kernel);
}

}  // namespace gpushim::plan
