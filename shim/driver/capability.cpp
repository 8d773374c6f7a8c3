#include "driver/capability.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "base/shared_state.hpp"
#include "driver/groups.hpp"
#include "driver/outdated_code.hpp"
#include "driver/supplies.hpp"
#include "driver/verdict.hpp"
#include "trace/settings.hpp"
#include "trace/skips.hpp"

namespace gpushim::driver {
namespace {

using plan::Alteration;
using plan::Told;

struct FileAnswer {
  Told told;
  Alteration reason;
  bool heard = false;  // and not only fixed

  int reported(int real_sm) const { return told.unseen ? real_sm : told.sm; }
};

// GPUs of one kind get one answer.
struct GpuAnswers {
  std::map<std::string, FileAnswer> by_file;
  std::map<std::string, int> retargeted;  // the target of code that ran before its file asked
  std::set<int> altered;                  // all that have been heard
  // A group with no device code is a binding, and its script may use any other binding too.
  bool script_heard_truth = false;
};

struct Answers {
  std::mutex mutex;
  std::map<int, GpuAnswers> by_gpu;
};

constinit std::atomic<bool> altered_somewhere{false};
constinit std::atomic<bool> retargeted_somewhere{false};
constinit std::atomic<bool> truth_for_everyone{false};
constinit std::atomic<unsigned> answer_count{0};

template <typename Use>
auto with_answers(const real::Device& device, Use use) {
  auto& answers = shared_state<Answers>();
  const std::lock_guard lock(answers.mutex);
  return use(answers.by_gpu[device.sm]);
}

std::optional<FileAnswer> own_answer(const std::string& file, const real::Device& device) {
  return with_answers(device, [&](GpuAnswers& answers) -> std::optional<FileAnswer> {
    const auto found = answers.by_file.find(file);
    return found != answers.by_file.end() ? std::optional(found->second) : std::nullopt;
  });
}

// What the group's first member has from the others. One that joins two groups has both answers.
std::optional<FileAnswer> inherited(GpuAnswers& answers, const Group& group, int real_sm) {
  const GroupMember& file = group.members.front();
  if (const auto own = answers.by_file.find(file.path); own != answers.by_file.end())
    return own->second;
  std::optional<FileAnswer> found;
  std::set<int> distinct;
  for (const GroupMember& member : group.members) {
    const auto other = answers.by_file.find(member.path);
    if (other == answers.by_file.end()) continue;
    const auto distance = [&](const FileAnswer& one) { return std::abs(one.told.sm - real_sm); };
    distinct.insert(other->second.told.sm);
    if (!found || distance(other->second) > distance(*found)) found = other->second;
  }
  if (found) {
    if (found->told.altered) found->told.unseen = file.bypasses_shim || distinct.size() > 1;
  } else if (std::ranges::any_of(group.members, &GroupMember::bypasses_shim)) {
    found = {.told = {real_sm, false, true}, .heard = true};
  } else if (truth_for_everyone) {
    found = {.told = {real_sm}, .heard = true};
  }
  if (found) answers.by_file.emplace(file.path, *found);
  return found;
}

std::optional<FileAnswer> answer_of(const Group& group, const real::Device& device) {
  return with_answers(device, [&](GpuAnswers& all) { return inherited(all, group, device.sm); });
}

// Returns the answer that stands, which is another if the group got one meanwhile.
FileAnswer settle_answer(const Group& group, const real::Device& device, const Alteration& reason) {
  return with_answers(device, [&](GpuAnswers& answers) {
    if (const auto earlier = inherited(answers, group, device.sm)) return *earlier;
    const FileAnswer answer{{reason.sm, reason.sm != device.sm}, reason};
    if (answer.told.altered) altered_somewhere = true;
    for (const GroupMember& member : group.members) answers.by_file.emplace(member.path, answer);
    return answer;
  });
}

Alteration for_lowering(int sm) {
  return {sm, plan::cause::kPtxTargetTooHigh, plan::method::kLowerTarget};
}

// Code that the group has loaded at run time, and that was repaired, counts as its device code.
std::optional<Alteration> for_code_in_use(const Group& group, const real::Device& device) {
  const int sm = with_answers(device, [&](GpuAnswers& answers) {
    const auto found = std::ranges::find_if(answers.retargeted,
                                            [&](const auto& one) { return group.has(one.first); });
    return found != answers.retargeted.end() ? found->second : 0;
  });
  if (sm == 0 || would_outdate_code(group, device, {sm, true})) return std::nullopt;
  return for_lowering(sm);
}

Alteration choose_answer(const Group& group, const real::Device& device, Version driver) {
  const plan::Mode mode = trace::settings().repair;
  if (mode == plan::Mode::kOff) return {device.sm};
  plan::CapabilitySurvey survey(machine_for(device, driver), mode);
  const auto body = group.largest_body();
  if (body) add_device_code(body->path, body->form, survey);
  if (body || !group.process_has_fat_binaries) add_donors_to(survey);
  auto alteration = survey.altered();
  if (alteration && trace::turned_off(alteration->method, {}, body ? body->path : ""))
    alteration.reset();
  if (!alteration && !(body && survey.is_self_sufficient()))
    alteration = for_code_in_use(group, device);
  return alteration.value_or(Alteration{device.sm});
}

// For the code of other groups, which a script may pass the answer on to.
void publish(const Group& group, const real::Device& device, Told answer) {
  const bool is_binding = !group.largest_body();
  with_answers(device, [&](GpuAnswers& answers) {
    if (answer.altered) answers.altered.insert(answer.sm);
    if (!answer.altered && is_binding) answers.script_heard_truth = true;
  });
  ++answer_count;
}

// True the first time.
bool mark_heard(const Group& group, const real::Device& device) {
  return with_answers(device, [&](GpuAnswers& answers) {
    const bool first = !answers.by_file.at(group.members.front().path).heard;
    for (auto& [path, one] : answers.by_file) one.heard = one.heard || group.has(path);
    return first;
  });
}

void announce(const api::Call& call, const Group& group, const real::Device& device,
              const Alteration& reason) {
  const auto body = group.largest_body();
  const std::string detail =
      cat("told ", body ? file_name(body->path) : "the program", " that this ", device.name,
          " (sm_", device.sm, ") is sm_", reason.sm, ", because its device code is ",
          reason.method == plan::method::kSibling ? "" : "PTX ", "for sm_", reason.sm, '.');
  trace::record_repair(
      {call.function(), 0, {device, real::driver_version()}, reason.cause, reason.method, detail});
  trace::say(detail, {detail, "GPUSHIM_REPAIR=off turns this off."});
}

}  // namespace

int answer_for(const api::Call& call, const std::string& file, const real::Device& device,
               Version driver) {
  auto answer = own_answer(file, device);
  if (answer && answer->heard) return answer->reported(device.sm);
  const Group group = group_of(file);
  if (!answer) answer = answer_of(group, device);
  if (!answer) answer = settle_answer(group, device, choose_answer(group, device, driver));
  publish(group, device, answer->told);
  if (altered_somewhere || retargeted_somewhere) stop_outdated_code(device);
  if (mark_heard(group, device) && answer->told.altered) announce(call, group, device, answer->reason);
  return answer->reported(device.sm);
}

int would_hear(const std::string& file, const real::Device& device) {
  return choose_answer(group_of(file), device, real::driver_version().value_or(Version{})).sm;
}

bool tell_everyone_the_truth() noexcept {
  truth_for_everyone = true;
  return !altered_somewhere && !retargeted_somewhere;
}

std::optional<Told> told(const std::string& file, const real::Device& device, int assumed_sm) {
  if (const auto own = own_answer(file, device)) return own->told;
  const Group group = group_of(file);
  if (const auto answer = answer_of(group, device)) return answer->told;
  if (group.largest_body()) return std::nullopt;
  return with_answers(device, [&](GpuAnswers& answers) -> std::optional<Told> {
    // Triton compiles for what PyTorch has heard, and loads the code through a binding of its own.
    if (answers.altered.contains(assumed_sm)) return Told{assumed_sm, true};
    return answers.script_heard_truth ? std::optional(Told{device.sm}) : std::nullopt;
  });
}

bool has_heard_altered(const std::string& file) {
  if (!altered_somewhere) return false;
  return std::ranges::any_of(real::devices(), [&](const real::Device& device) {
    const auto answer = answer_of(group_of(file), device);
    return answer && answer->heard && answer->told.altered;
  });
}

bool any_capability_altered() { return altered_somewhere; }

bool is_altered_answer(int sm) {
  if (!altered_somewhere) return false;
  auto& answers = shared_state<Answers>();
  const std::lock_guard lock(answers.mutex);
  return std::ranges::any_of(answers.by_gpu,
                             [&](auto& gpu) { return gpu.second.altered.contains(sm); });
}

unsigned answers_given() { return answer_count; }

bool note_retargeted(const std::string& file, const real::Device& device, int sm,
                     const std::optional<Told>& judged_as) {
  retargeted_somewhere = true;
  with_answers(device, [&](GpuAnswers& answers) { answers.retargeted.emplace(file, sm); });
  const auto now = told(file, device, sm);
  return !now || now == judged_as || (now->sm == sm && !now->unseen);
}

bool fix_capability(const std::string& file, const real::Device& device, int sm) {
  if (const auto earlier = told(file, device, sm); earlier && earlier->sm != sm) return false;
  const Told fixed = settle_answer(group_of(file), device, for_lowering(sm)).told;
  return fixed.sm == sm && !(fixed.altered && fixed.unseen);
}

}  // namespace gpushim::driver
