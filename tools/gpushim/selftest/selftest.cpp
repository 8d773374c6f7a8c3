#include "selftest/selftest.hpp"

#include <chrono>

#include "cache/failed_checks.hpp"
#include "checks/families.hpp"
#include "common/drivers.hpp"
#include "common/python_environment.hpp"
#include "common/startup.hpp"
#include "common/status.hpp"
#include "common/terminal.hpp"
#include "libraries/search.hpp"
#include "plan/methods/method.hpp"
#include "selftest/summary.hpp"
#include "selftest/workers.hpp"
#include "trace/settings.hpp"

namespace gpushim::command {
namespace {

using FailedChecks = std::vector<cache::FailedCheck>;

std::vector<std::string> section_and_family_names() {
  std::vector<std::string> names;
  for (const checks::Section& section : checks::sections()) {
    if (section.name != checks::kSpeed) names.emplace_back(section.name);
    for (const checks::Family& family : section.families) names.emplace_back(family.name);
  }
  return names;
}

// What the user has asked for: sections and families, or else parts of checks' names.
class CheckChoice {
 public:
  explicit CheckChoice(const std::vector<std::string>& words) {
    const auto known = section_and_family_names();
    for (const std::string& word : words)
      (std::ranges::count(known, word) > 0 ? groups_ : parts).push_back(word);
  }

  bool has_family(std::string_view family) const {
    return (groups_.empty() && parts.empty()) || std::ranges::count(groups_, family) > 0;
  }
  bool has_group_of(const checks::Check& check) const {
    return has_family(check.family) || has_family(checks::section_of(check.family).name);
  }
  static bool names(const std::string& part, const checks::Check& check) {
    return check.name.find(part) != std::string::npos;
  }

  std::vector<std::string> parts;

 private:
  std::vector<std::string> groups_;
};

// What has failed before is tried again in full, even if it is not in the sample.
std::vector<Order> orders_for(const checks::Checks& all, const CheckChoice& choice, bool everything,
                              const FailedChecks& failed) {
  std::vector<Order> orders;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const checks::Check& check = all[i];
    const bool is_named = std::ranges::any_of(
        choice.parts, [&](const std::string& part) { return CheckChoice::names(part, check); });
    const bool is_chosen = is_named || choice.has_group_of(check);
    const bool has_failed = std::ranges::any_of(failed, [&](const cache::FailedCheck& one) {
      return one.check == check.name && (is_chosen || choice.has_family(one.family));
    });
    if (has_failed || is_named || (is_chosen && (everything || check.is_sampled)))
      orders.push_back({i, everything || has_failed});
  }
  return orders;
}

// A failure is forgotten only when that very check has passed.
FailedChecks still_failing(const FailedChecks& before, const std::vector<CheckResult>& results) {
  std::set<cache::FailedCheck> after;
  std::set<std::string> passed, doubtful;
  for (const auto& [check, finding] : results) {
    (finding.verdict == checks::Finding::Verdict::kPassed ? passed : doubtful).insert(check);
    if (const auto family = checks::to_refuse(finding); !family.empty())
      after.insert({std::string(family), check});
  }
  for (const cache::FailedCheck& one : before) {
    if (!passed.contains(one.check) || doubtful.contains(one.check)) after.insert(one);
  }
  return {after.begin(), after.end()};
}

// The first that starts, of those that a program in the active environment might get.
std::string working_cublas(const std::vector<std::string>& given) {
  constexpr int kFirstWithComputeTypes = 11;
  const auto environment = find_environment("");
  const auto folders = libraries::library_folders(given, environment ? environment->python : "");
  for (const plan::LibraryFile& file : libraries::find_libraries(api::Library::kCublas, folders)) {
    if (file.major >= kFirstWithComputeTypes && worker_starts_cublas(file.path)) return file.path;
  }
  return {};
}

// The one that `gpushim run` would give a program.
Driver driver_to_test(const trace::Settings& settings, const Scratch& scratch) {
  const auto drivers = try_drivers(installed_drivers(settings.libraries));
  const Driver* better = better_driver(drivers);
  if (better != nullptr) switch_to(*better, scratch);
  return better != nullptr ? *better : drivers.front();
}

int explain_no_test(const std::vector<std::string>& paragraphs) {
  const char* label = "gpushim:";
  for (const std::string& text : paragraphs)
    print_labelled(std::exchange(label, ""), Colour::kBold, text, sizeof "gpushim:", stderr);
  return kFailed;
}

}  // namespace

int selftest(const SelftestOptions& options) {
  if (!options.orders.empty()) return obey(options.orders);
  const auto start = std::chrono::steady_clock::now();
  const checks::Checks all = checks::all_checks();
  const CheckChoice choice(options.names);
  for (const std::string& part : choice.parts) {
    if (std::ranges::none_of(all, std::bind_front(CheckChoice::names, part))) {
      explain_no_test({fmt::format("no check has '{}' in its name, and it is none of these: {}.",
                                   part, join(section_and_family_names(), ", "))});
      return kUnusable;
    }
  }

  const trace::Settings settings = trace::read_settings();
  const Scratch scratch;
  const Driver driver = driver_to_test(settings, scratch);
  if (!driver.works() || !driver.cuda) {
    const plan::Diagnosis why = explain_startup(driver, read_kernel_side("/"));
    return explain_no_test({"there is no GPU to test. " + why.message, why.advice});
  }
  SelftestSummary summary{{driver.devices.front(), *driver.cuda, "", settings.libraries},
                          driver.build()};
  checks::Machine& machine = summary.machine;
  if (machine.gpu.sm < plan::kLowestTarget)
    return explain_no_test(
        {fmt::format("it makes no repairs for this {}, which is older than sm_{}.",
                     machine.gpu.name, plan::kLowestTarget)});
  print_wrapped(fmt::format("Testing on {}.", machine_in_words(summary)), 0,
                options.json || options.markdown ? stderr : stdout);

  summary.record = cache::failed_checks_path(machine.gpu, machine.driver);
  const FailedChecks before = cache::read_failed_checks(summary.record);
  const std::vector<Order> orders = orders_for(all, choice, options.all, before);
  if (std::ranges::any_of(orders,
                          [&](const Order& order) { return all[order.check].needs_cublas; }))
    machine.cublas = working_cublas(settings.libraries);
  std::vector<CheckResult> results;
  summary.stopped = run_in_workers(all, orders, machine, results).value_or(Error{}).message;
  for (const CheckResult& result : results) summary.findings.push_back(result.finding);
  summary.seconds =
      std::chrono::round<std::chrono::seconds>(std::chrono::steady_clock::now() - start).count();

  const FailedChecks after = still_failing(before, results);
  const auto unsaved =
      after == before ? std::nullopt : cache::write_failed_checks(summary.record, after);
  for (const cache::FailedCheck& one : unsaved ? before : after) summary.refused.insert(one.family);
  for (const cache::FailedCheck& one : before) {
    if (!summary.refused.contains(one.family)) summary.forgotten.insert(one.family);
  }
  (options.json       ? print_selftest_json
   : options.markdown ? print_selftest_markdown
                      : print_selftest_table)(summary);
  if (unsaved)
    return give_up(make_error("the shim will not know of this result: {}", unsaved->message));
  return summary.has_passed() ? kFine : kFailed;
}

}  // namespace gpushim::command
