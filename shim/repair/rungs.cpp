#include "repair/rungs.hpp"

#include <algorithm>

#include "plan/releases.hpp"

namespace gpushim::repair {
namespace {

Candidate candidate_of(Translation translation, bool rewritten) {
  const image::Entry& entry = translation.entry;
  const bool fat = entry.original.entry_header.size() > 0 ||
                   (entry.kind == image::Kind::kPtx && !entry.original.options.empty());
  std::string bytes =
      fat ? image::write_fatbin({&translation.entry, 1}) : std::move(translation.entry.content);
  translation.entry.content = {};
  return {std::move(bytes), std::move(translation), rewritten};
}

Result<Translation> with_readable_header(const image::Image& image, Target target) {
  auto content = image::unpack(image);
  if (!content) return content.error();
  image::Entry entry{image, image.kind, image.arch, image.ptx_version, *std::move(content)};
  const Version newest = plan::max_ptx(target.driver);
  if (image.kind == image::Kind::kPtx && image.ptx_version > newest) {
    const auto header = ptx::read_header(entry.content);
    if (!header) return header.error();
    entry.content = ptx::with_version(entry.content, *header, newest);
    entry.ptx_version = newest;
  }
  return Translation{std::move(entry)};
}

std::size_t refusals(const Result<Translation>& translation) {
  return translation ? refusals_in(*translation) : SIZE_MAX;
}

}  // namespace

bool needs_rewriting(const plan::Plan& plan, Target target) {
  return plan.image->kind == image::Kind::kPtx &&
         (!plan.image->arch.ptx_runs_on(target.sm) || plan.cause == plan::cause::kPtxTooOld);
}

Result<Candidate> climb(const plan::Plan& plan, Translator& translator, Target target,
                        Selection selection, const Attempt& attempt) {
  std::optional<Error> first_error;
  std::optional<Candidate> taken;
  const auto offer = [&](Result<Translation> translation, bool rewritten) {
    std::optional<Error> error = translation ? std::nullopt : std::optional(translation.error());
    if (translation) {
      Candidate candidate = candidate_of(*std::move(translation), rewritten);
      error = attempt(candidate);
      if (!error) taken = std::move(candidate);
    }
    if (!first_error) first_error = error;
    return taken.has_value();
  };

  if (plan.uses(plan::method::kSibling)) {
    if (offer(translator.relabel(), true)) return *std::move(taken);
    return *first_error;
  }
  if (!selection.part && !needs_rewriting(plan, target)) {
    if (offer(with_readable_header(*plan.image, target), false)) return *std::move(taken);
    // Only a version that the driver predates gives the higher rungs something to mend.
    if (!plan.uses(plan::method::kLowerVersion)) return *first_error;
  }
  auto lowered = translator.lower(selection);
  const std::size_t refused = refusals(lowered);
  if (refused == 0 && offer(lowered, true)) return *std::move(taken);
  // A newer compiler may know the instruction that the rewriter or the driver does not.
  if (auto compiled = translator.compile(selection);
      refusals(compiled) < std::max<std::size_t>(refused, 1)) {
    if (offer(std::move(compiled), true)) return *std::move(taken);
  }
  if (refused > 0 && offer(std::move(lowered), true)) return *std::move(taken);
  return *first_error;
}

std::vector<plan::Method> methods_used(const plan::Plan& plan, const Candidate& taken) {
  std::vector<plan::Method> methods = plan.methods;
  if (!taken.translation.compiler.empty()) {
    std::erase(methods, plan::method::kLowerVersion);
    methods.push_back(plan::method::kCompile);
  }
  return methods;
}

std::string empty_module(Target target) {
  constexpr int kKnownToEveryCompiler = 75;
  return cat(".version 6.3\n.target sm_", std::min(target.sm, kKnownToEveryCompiler),
             "\n.address_size 64\n");
}

}  // namespace gpushim::repair
