// mutants [PATTERN...] breaks each lowering rule, or those with these patterns, and runs the
// ordinary tests of the rewriter against each mutant.
//
// The tests run once, unbroken. Where one first reaches a mutant that is still alive, the process
// forks, and the child finishes that test with the mutant in force. Up to there the mutant would
// have changed nothing, so this is the same as running the whole test with it.
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <set>

#include "mutants.hpp"
#include "ptx/lower/rulebook.hpp"

namespace gpushim::mutation {
namespace {

// Of processor time. The slowest test takes seven, so a mutant that uses this up never ends.
constexpr rlim_t kMostSeconds = 30;

// Every test belongs to the first pass that names it. Those most likely to fail soon come first.
struct Pass {
  std::string_view tests;
  bool skipped_rules_only = false;  // ptxas has nothing against a missing instruction
};
constexpr Pass kPasses[] = {
    {"PtxLower.*:PtxRefusal.Names*:PtxRefusal.Stops*:Order.*"},
    {"*PtxLoweredForms.*:*PtxasCompiles*", true},
    {"*ByPtxas*", true},
    {"Scratch.*"},
    {"*Replacements.Agree*:*LoweredFormsAgree*"},
    {"*"},
};

struct Fate {
  std::string instruction;
  bool caught = false;
};

struct Campaign {
  std::set<const ptx::Rule*> rules;
  const Pass* pass = nullptr;
  std::map<Mutant, Fate> fates;
  std::set<Mutant> tried;        // in the test at hand
  std::optional<Mutant> acting;  // in a child
} campaign;

class Listener : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    campaign.tried.clear();
    const auto skip_is_caught = [](const ptx::Rule* rule) { return campaign.fates[{rule}].caught; };
    if (campaign.pass->skipped_rules_only && std::ranges::all_of(campaign.rules, skip_is_caught)) {
      GTEST_SKIP();
    }
  }

  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.passed()) return;
    if (campaign.acting) _exit(result.failed() ? 1 : 0);
    if (!result.failed()) return;
    std::cerr << "A test fails with no mutant: " << result << '\n';
    _exit(2);
  }

  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    if (campaign.acting) _exit(0);
  }
};

void run_passes() {
  std::string earlier;
  for (const Pass& pass : kPasses) {
    campaign.pass = &pass;
    testing::GTEST_FLAG(filter) = fmt::format("{}-{}", pass.tests, earlier);
    if (RUN_ALL_TESTS() != 0) _exit(2);
    earlier += fmt::format("{}:", pass.tests);
  }
}

void report(const std::vector<const ptx::Rule*>& rules) {
  struct Tally {
    int caught = 0, all = 0;
  } skipped, shortened;
  for (const ptx::Rule* rule : rules) {
    Fate& fate = campaign.fates[{rule}];
    if (fate.instruction.empty()) fate.instruction = "no test reaches it";
  }
  for (const auto& [mutant, fate] : campaign.fates) {
    const bool is_skipped = mutant.place == Mutant::kSkipped;
    Tally& tally = is_skipped ? skipped : shortened;
    ++tally.all;
    tally.caught += fate.caught;
    if (fate.caught) continue;
    std::cout << "survived: \"" << mutant.rule->pattern << "\" "
              << (is_skipped ? "skipped" : fmt::format("without instruction {}", mutant.place + 1))
              << ": " << fate.instruction << '\n';
  }
  std::cout << "a rule skipped: " << skipped.caught << " of " << skipped.all << " caught\n"
            << "an instruction left out: " << shortened.caught << " of " << shortened.all
            << " caught\n";
}

}  // namespace

bool in_force(const Mutant& mutant, std::string_view instruction) {
  if (campaign.acting) return mutant == campaign.acting;
  if (!campaign.rules.contains(mutant.rule)) return false;
  Fate& fate = campaign.fates[mutant];
  if (fate.instruction.empty()) fate.instruction = instruction;
  const bool waits = campaign.pass->skipped_rules_only && mutant.place != Mutant::kSkipped;
  if (fate.caught || waits || !campaign.tried.insert(mutant).second) return false;

  const pid_t child = fork();
  if (child == 0) {
    const rlimit time{kMostSeconds, kMostSeconds}, no_core{};
    setrlimit(RLIMIT_CPU, &time);
    setrlimit(RLIMIT_CORE, &no_core);
    campaign.acting = mutant;
    return true;
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) throw std::runtime_error("fork failed");
  fate.caught = status != 0;
  return false;
}

}  // namespace gpushim::mutation

int main(int argc, char** argv) {
  using namespace gpushim;
  testing::InitGoogleTest(&argc, argv);
  const std::set<std::string_view> patterns(argv + 1, argv + argc);
  std::vector<const ptx::Rule*> rules = ptx::all_rules();
  if (!patterns.empty()) {
    std::erase_if(rules, [&](const ptx::Rule* rule) { return !patterns.contains(rule->pattern); });
  }
  if (rules.empty()) {
    std::cerr << "No rule has such a pattern.\n";
    return 2;
  }
  mutation::campaign.rules.insert(rules.begin(), rules.end());
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new mutation::Listener);
  mutation::run_passes();
  mutation::report(rules);
}
