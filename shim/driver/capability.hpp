#pragma once

#include <optional>
#include <string>

#include "api/call.hpp"
#include "plan/ladder.hpp"
#include "real/driver.hpp"

// The compute capability that each group of files hears for each kind of GPU.
// docs/internals/repairs.md gives the rule. `file` is the one that asks, or that has the host half
// of some code.
namespace gpushim::driver {

// The answer for a file that asks now. The first fixes it for the file's whole group.
int answer_for(const api::Call& call, const std::string& file, const real::Device& device,
               Version driver);
// What it would be, with nothing fixed.
int would_hear(const std::string& file, const real::Device& device);
// With no memory left to work an answer out. False if the truth would then break the rule.
bool tell_everyone_the_truth() noexcept;

// What the file can have heard. Unset if nothing. `assumed_sm` is that of the code's plan, if
// known.
std::optional<plan::Told> told(const std::string& file, const real::Device& device,
                               int assumed_sm = 0);
// Whether its group has been given an altered answer for some GPU.
bool has_heard_altered(const std::string& file);
bool any_capability_altered();
// Whether some group has heard this in place of the truth.
bool is_altered_answer(int sm);
// Grows whenever a group first hears an answer.
unsigned answers_given();

// Code for `sm` is about to run for this file, which was judged with `judged_as`. False if its
// group has since heard something else.
bool note_retargeted(const std::string& file, const real::Device& device, int sm,
                     const std::optional<plan::Told>& judged_as);
// For code that cannot be stopped later. False if the group has heard something else.
bool fix_capability(const std::string& file, const real::Device& device, int sm);

}  // namespace gpushim::driver
