#include "driver/supplies.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "driver/capability.hpp"
#include "driver/host_launch.hpp"
#include "driver/mend.hpp"
#include "plan/sibling.hpp"
#include "trace/settings.hpp"
#include "trace/skips.hpp"

namespace gpushim::driver {
namespace {

using Own = pack::Original::Own;

pack::Original original_of(const Source& source, const Verdict& verdict, Own own) {
  // With -rdc the linked machine code speaks for the module, and the plan's image for one object.
  const bool runs = own != Own::kNothing && verdict.plan.objects.empty();
  return {source.file(), verdict.code.main, runs ? verdict.whole().image : std::nullopt, own,
          verdict.code.objects};
}

}  // namespace

pack::Shelf& shelf() {
  static constinit std::atomic<pack::Shelf*> instance{nullptr};
  pack::Shelf* current = instance;
  if (current != nullptr) return *current;
  auto fresh =
      std::make_unique<pack::Shelf>(trace::settings().packs, trace::settings().donors, places());
  if (!instance.compare_exchange_strong(current, fresh.get())) return *current;
  current = fresh.release();
  for (const Error& error : current->errors())
    trace::say(error.message, {"cannot use a pack.", error.message + '.'});
  return *current;
}

void add_donors_to(plan::CapabilitySurvey& survey) {
  if (packs_named() && !trace::turned_off(plan::method::kPack)) shelf().add_donors_to(survey);
}

Supplies::Supplies(const Source& source, const Verdict& verdict, const Loader& loader, Own own,
                   int status)
    : source_(source),
      loader_(loader),
      verdict_(verdict),
      own_(own),
      status_(status),
      has_bytes_(!verdict.code.main.images.empty() || !verdict.code.objects.empty()),
      fitting_(shelf(), original_of(source, verdict, own)) {}

// Unset once the file that had the original has been unloaded.
std::optional<pack::Situation> Supplies::situation() {
  if (has_bytes_ && !source_.code()) return std::nullopt;
  plan::Policy policy = verdict_.policy;
  policy.told = told(source_.host_file(), verdict_.device);
  if (!policy.told && !would_hear_) would_hear_ = would_hear(source_.host_file(), verdict_.device);
  return pack::Situation{verdict_.machine, policy, policy.told ? policy.told->sm : *would_hear_};
}

Supplies::Answer Supplies::kernel(const std::string& name) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  const auto now = situation();
  if (!now) return std::nullopt;
  if (auto reason = trace::turned_off(plan::method::kPack, name, source_.file()))
    return own_ == Own::kNothing ? Answer(Error{*std::move(reason)}) : std::nullopt;
  const pack::Offer offer = fitting_.kernel(name, *now);
  if (!offer) return std::nullopt;
  Result<Supplied> made = *offer ? load_kernel(name, **offer, *now) : offer->error();
  if (auto& kept = kernels_.emplace(name, made).first->second) kept->detail.clear();
  return made;
}

Supplies::Answer Supplies::variable(const std::string& name) {
  const auto now = situation();
  if (!now) return std::nullopt;
  // A runtime that loads eagerly asks for these too, and no replacement need have them.
  const std::vector<std::string>& tags = fitting_.inventory(*now).tags;
  if (own_ == Own::kNothing && std::ranges::count(tags, name) > 0) {
    std::string text = repair::empty_module(verdict_.target());
    for (const std::string& tag : tags)
      text += cat(".visible .global .align 1 .b8 ", tag, "[1];\n");
    const auto holder = load_text(text);
    if (!holder) return holder.error();
    return Supplied{{*holder, name}};
  }
  const pack::Offer offer = fitting_.variable(name, *now);
  if (!offer) return std::nullopt;
  if (!*offer) return offer->error();
  std::string methods;
  const auto held = load_from_piece(**offer, methods);
  if (!held) return Error{cat((*offer)->file(), ": ", held.error().message)};
  return Supplied{*held};
}

std::vector<std::string> Supplies::kernels() {
  std::vector<std::string> names;
  if (const auto now = situation()) {
    for (const auto& [name, kernel] : fitting_.inventory(*now).kernels) names.push_back(name);
  }
  return names;
}

Result<Supplies::Supplied> Supplies::load_kernel(const std::string& name,
                                                 const pack::Replacement& replacement,
                                                 const pack::Situation& situation) {
  std::string methods;
  auto held = replacement.piece ? load_from_piece(replacement, methods)
                                : load_host(name, replacement, situation);
  if (!held) return Error{cat(replacement.file(), ": ", held.error().message)};
  held->treatment.original_sm = replacement.sm;
  held->treatment.status = status_;
  held->treatment.cause =
      own_ == Own::kAll ? plan::cause::kKernelNotInModule : verdict_.whole().cause;
  held->treatment.method = plan::method::kPack;
  if (const auto& piece = replacement.piece) {
    const bool decides =
        !situation.policy.told && !piece->from_source && piece->plan.assumed_sm != 0;
    assumed_.insert(decides ? piece->plan.assumed_sm : situation.heard);
  }
  return Supplied{*std::move(held), replacement.file(),
                  cat(replacement.entry->key(), ' ', replacement.file(), methods)};
}

// The program's handle is a real one, so that it can ask for attributes and occupancy. Should a
// launch ever get past the shim, the kernel traps.
Result<Held> Supplies::load_host(const std::string& name, const pack::Replacement& replacement,
                                 const pack::Situation& situation) {
  auto fallback = load_fallback(name, replacement, fitting_.signature(name, situation));
  if (!fallback) return fallback.error();
  const auto holder = load_text(trap_module(verdict_.target(), name));
  if (!holder) return holder.error();
  return Held{*holder, name, {.host = *std::move(fallback)}};
}

// A piece goes down the ladder as the program's own code does.
Result<Held> Supplies::load_from_piece(const pack::Replacement& replacement, std::string& methods) {
  const pack::Piece& piece = *replacement.piece;
  const auto make = [&]() -> Result<std::unique_ptr<StandIn>> {
    Verdict verdict{verdict_.device,
                    verdict_.machine,
                    {verdict_.policy.mode},
                    {piece.module.container},
                    {piece.plan}};
    for (const plan::Method method : piece.plan.methods) {
      if (auto reason = trace::turned_off(method, {}, source_.file())) return Error{*reason};
    }
    auto made = StandIn::make(source_, verdict, loader_, status_);
    if (!made) {
      const auto& [reason, kernels] = made.error();
      return Error{kernels.empty() ? reason : kernels.begin()->second.refusal};
    }
    if (piece.plan.uses(plan::method::kSibling))
      trace::say(piece.module.file, {std::string(plan::kSiblingCaveat)});
    if (piece.from_source || keeps_to_capability(source_, verdict)) return *std::move(made);
    (*made)->unload_all_but(nullptr);
    return Error{std::string(kCapabilityAskedMeanwhile)};
  };
  auto known = stand_ins_.find(replacement.piece);
  if (known == stand_ins_.end()) known = stand_ins_.emplace(replacement.piece, make()).first;
  if (!known->second) return known->second.error();

  StandIn& stand_in = **known->second;
  const auto holder = stand_in.holder_of(replacement.name);
  if (!holder) return holder.error();
  const bool is_kernel = piece.inventory.kernels.contains(replacement.name);
  const Treatment treatment = is_kernel ? stand_in.treatment(replacement.name) : Treatment();
  if (!treatment.refusal.empty()) return Error{treatment.refusal};
  for (const plan::Method method : stand_in.methods()) methods += cat(", then ", method);
  return Held{holder->handle, replacement.name, treatment};
}

Result<void*> Supplies::load_text(const std::string& ptx) {
  if (const auto known = texts_.find(ptx); known != texts_.end()) return known->second;
  const Loader::Loaded loaded = loader_.load(ptx.c_str());
  if (loaded.status != 0) return refused_by_driver(loaded.status, loaded.log);
  return texts_[ptx] = loaded.handle;
}

bool Supplies::assumed_other_than(int sm) const { return assumed_.size() > assumed_.count(sm); }

void Supplies::unload_all() {
  for (auto& [piece, stand_in] : stand_ins_) {
    if (stand_in) (*stand_in)->unload_all_but(nullptr);
  }
  for (const auto& [text, handle] : std::exchange(texts_, {})) loader_.unload(handle);
}

}  // namespace gpushim::driver
