#include "pack/pack_check.hpp"

#include "common/parallel.hpp"
#include "pack/names.hpp"
#include "plan/apply_plan.hpp"
#include "plan/kernel_plan.hpp"
#include "toolchain/system_tools.hpp"

namespace gpushim::command {
namespace {

using Own = pack::Original::Own;
using State = Fate::State;
using Refusals = Result<std::map<std::string, std::string>>;

// The kernels that the ladder would leave out, with the reasons.
Refusals refusals_of(const plan::Plan& plan, const plan::Machine& machine) {
  std::map<std::string, std::string> found;
  if (plan.methods.empty()) return found;
  plan::Translator translator(*plan.image, {machine.sm, machine.driver}, toolchain::tools_in({}));
  const auto taken = plan::apply_plan(plan, translator, {});
  if (!taken) return taken.error();
  for (const auto& [name, kernel] : plan_kernels(plan, taken->translation)) {
    if (!kernel.refusal.empty()) found[name] = kernel.refusal;
  }
  return found;
}

pack::Situation situation_on(int sm, const Conditions& conditions, std::optional<int> altered) {
  const plan::ReportedSm reported{altered.value_or(sm), altered.has_value()};
  return {{sm, conditions.driver}, {conditions.mode, reported}, reported.sm};
}

// A program asks for the capability before its first kernel, and its runtime sooner still.
pack::Situation situation_for(const std::vector<pack::Module>& modules, const pack::Shelf& shelf,
                              const Conditions& conditions) {
  plan::CapabilitySurvey survey({*conditions.sm, conditions.driver}, conditions.mode);
  for (const pack::Module& module : modules) survey.add(module.container);
  shelf.add_donors_to(survey);
  const auto altered = survey.altered();
  return situation_on(*conditions.sm, conditions,
                      altered ? std::optional(altered->sm) : std::nullopt);
}

class Checker {
 public:
  Checker(const pack::Module& module, pack::Shelf& shelf, const Conditions& conditions,
          const std::optional<pack::Situation>& situation)
      : module_(module),
        shelf_(shelf),
        conditions_(conditions),
        situation_(situation),
        plan_(situation ? plan::plan_for(module.container, situation->machine, situation->policy)
                        : plan::Plan{plan::cause::kNoCodeForGpu}),
        left_out_(situation ? refusals_of(plan_, situation->machine) : Error{}),
        own_(plan_.cause.empty()                   ? Own::kAll
             : !plan_.methods.empty() && left_out_ ? Own::kRepaired
                                                   : Own::kNothing),
        fitting_(shelf, {module.file, module.container,
                         own_ != Own::kNothing ? plan_.image : std::nullopt, own_}) {}

  Result<Fates> check_all() {
    Fates fates;
    const image::Image* lightest = pack::lightest_image(module_.container);
    if (lightest == nullptr) return fates;
    const pack::Inventory& inventory = fitting_.inventory(
        situation_.value_or(situation_on(lightest->arch.sm, conditions_, std::nullopt)));
    if (const auto read = inventory.kernels.empty() ? pack::inventory_of(*lightest) : inventory;
        !read)
      return Error{cat(module_.file, ": ", read.error().message)};
    for (const auto& [name, kernel] : inventory.kernels) {
      const bool runs = own_ == Own::kAll || (own_ == Own::kRepaired && !left_out_->contains(name));
      Fate fate = own_ == Own::kAll ? Fate() : replace(name, inventory);
      if (fate.state != State::kReplaced && runs) {
        const auto split = own_ == Own::kRepaired ? fitting_.keep_own(name) : std::nullopt;
        fate.state = split ? State::kRefused : State::kRuns;
        if (split) fate.reason = split->message;
      }
      fate.signature = kernel.signature;
      fates.emplace(name, std::move(fate));
    }
    return fates;
  }

  Fate replace(const std::string& name, const pack::Inventory& neighbours) {
    const pack::Situation situation = situation_ ? *situation_ : any_gpu_for(name, neighbours);
    const pack::Offer offer = fitting_.kernel(name, situation);
    if (!offer) return {};
    if (!*offer) return {State::kRefused, nullptr, offer->error().message};
    if (const pack::Piece* piece = (*offer)->piece.get()) {
      if (!lowered_.contains(piece))
        lowered_.emplace(piece, refusals_of(piece->plan, situation.machine));
      const Refusals& refusals = lowered_.at(piece);
      if (!refusals || refusals->contains((*offer)->name)) {
        return {State::kRefused, nullptr,
                cat(piece->module.file, ": ",
                    refusals ? refusals->at((*offer)->name) : refusals.error().message)};
      }
    }
    return {State::kReplaced, (*offer)->entry};
  }

 private:
  // One that a donor of the kernel has code for, or else one that the original has.
  pack::Situation any_gpu_for(const std::string& name, const pack::Inventory& neighbours) {
    const image::Image* image = pack::lightest_image(module_.container);
    for (const pack::Entry& entry : shelf_.entries()) {
      if (!entry.is_compiled() || !shelf_.donor(entry)) continue;
      if (const auto module = shelf_.donor(entry)->module_with(name, module_.file, neighbours);
          module && *module) {
        image = pack::lightest_image((*module)->container);
        break;
      }
    }
    return situation_on(image->arch.sm, conditions_, std::nullopt);
  }

  const pack::Module& module_;
  pack::Shelf& shelf_;
  const Conditions& conditions_;
  const std::optional<pack::Situation>& situation_;
  plan::Plan plan_;
  Refusals left_out_;
  Own own_;
  pack::Fitting fitting_;
  std::map<const pack::Piece*, Refusals> lowered_;
};

bool spells_out_a_name(const std::string& match) {
  return std::ranges::all_of(match,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

}  // namespace

Result<Fates> fates_of(const std::vector<pack::Module>& modules, pack::Shelf& shelf,
                       const Conditions& conditions) {
  const auto situation =
      conditions.sm ? std::optional(situation_for(modules, shelf, conditions)) : std::nullopt;
  std::vector<Result<Fates>> each(modules.size(), Fates());
  in_parallel(modules.size(), 0, [&](std::size_t index) {
    each[index] = Checker(modules[index], shelf, conditions, situation).check_all();
  });
  Fates fates;
  for (Result<Fates>& some : each) {
    if (!some) return some.error();
    for (auto& [name, fate] : *some) {
      const auto [known, is_new] = fates.try_emplace(name, fate);
      if (fate.state > known->second.state) known->second = std::move(fate);
    }
  }
  if (fates.empty()) return Error{cat(modules.front().file, ": it has no kernels")};

  // Such a kernel was compiled out of the binary, and the program will ask for it by name.
  const pack::Module& first = *std::ranges::find_if(modules, [](const pack::Module& one) {
    return pack::lightest_image(one.container) != nullptr;
  });
  for (const pack::Entry& entry : shelf.entries()) {
    const auto matched = [&](const auto& kernel) {
      return entry.matches(pack::aliases_of(kernel.first));
    };
    if (spells_out_a_name(entry.match) && std::ranges::none_of(fates, matched))
      fates[entry.match] = Checker(first, shelf, conditions, situation).replace(entry.match, {});
  }
  return fates;
}

}  // namespace gpushim::command
