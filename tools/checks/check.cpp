#include "checks/check.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "checks/cuda.hpp"

namespace gpushim::checks {

void Trial::attempt(std::string_view family, std::string name,
                    const std::function<void(Finding&)>& work) const {
  using enum Finding::Verdict;
  Finding finding{std::string(family), std::move(name)};
  report(finding);
  const auto end = [&](Finding::Verdict verdict, const std::exception& reason) {
    finding.verdict = verdict;
    finding.detail = reason.what();
  };
  try {
    work(finding);
    finding.verdict = kPassed;
  } catch (const Skipped& reason) {
    end(kSkipped, reason);
  } catch (const WrongResult& reason) {
    end(kWrong, reason);
  } catch (const std::exception& reason) {
    end(kFailed, reason);
  }
  report(finding);
  if (finding.verdict != kPassed && status_of("cuCtxSynchronize") != 0) throw ContextLost{};
}

Check simple_check(std::string_view family, std::string name,
                   std::function<void(const Machine&, Finding&)> work, Process process) {
  const auto run = [family, name, work = std::move(work)](const Trial& trial) {
    trial.attempt(family, name, [&](Finding& finding) { work(trial.machine, finding); });
  };
  return {family, std::move(name), run, std::move(process)};
}

void expect_result(std::string_view what, long long found, long long wanted) {
  if (found != wanted) throw WrongResult(fmt::format("{} is {}, not {}", what, found, wanted));
}

Checks all_checks() {
  Checks all;
  for (const auto list : {instruction_checks, lifting_checks, assumption_checks, loading_checks,
                          gemm_checks, speed_checks}) {
    std::ranges::move(list(), std::back_inserter(all));
  }
  return all;
}

}  // namespace gpushim::checks
