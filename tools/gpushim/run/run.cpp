#include "run/run.hpp"

#include <unistd.h>

#include <fstream>
#include <random>

#include "base/files.hpp"
#include "common/drivers.hpp"
#include "common/environment.hpp"
#include "common/startup.hpp"
#include "common/status.hpp"
#include "inspect/inspect.hpp"
#include "report/report_text.hpp"
#include "run/supervise.hpp"
#include "trace/run_notes.hpp"
#include "trace/settings.hpp"

namespace gpushim::command {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostFilesNamed = 5;

void tell(const trace::Settings& settings, const std::vector<std::string>& paragraphs) {
  if (settings.log == trace::Level::kQuiet) return;
  const char* label = "gpushim:";
  for (const std::string& text : paragraphs) {
    if (!text.empty())
      print_labelled(std::exchange(label, ""), Colour::kBold, text, sizeof "gpushim:", stderr);
  }
}

// They come before those that the variable has, in the order given.
std::optional<Error> add_paths(const char* name, const std::vector<std::string>& paths) {
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    if (access(path->c_str(), R_OK) != 0) return system_error(*path);
    const std::string whole = fs::absolute(*path);
    if (whole.find(':') != std::string::npos)
      return make_error("{} cannot hold a path with a colon: {}", name, whole);
    set_variables({{name, with_first(name, whole)}});
  }
  return std::nullopt;
}

// The shim would warn of a wrong option and go on without it, and only once the program uses CUDA.
std::optional<Error> wrong_option(const trace::Settings& settings, const Variables& options) {
  for (const std::string& warning : settings.warnings) {
    if (options.contains(warning.substr(0, warning.find_first_of("= "))))
      return Error{warning.substr(0, warning.rfind(". "))};
  }
  return std::nullopt;
}

void choose_driver(const trace::Settings& settings, const Scratch& scratch) {
  const auto installed = installed_drivers(settings.libraries);
  if (installed.size() < 2) return;
  const auto drivers = try_drivers(installed);
  const Driver* better = better_driver(drivers);
  if (better == nullptr) return;
  switch_to(*better, scratch);
  tell(settings,
       {fmt::format("using the driver library {}, in place of {}. --keep-driver turns this off.",
                    driver_in_words(*better), driver_in_words(drivers.front()))});
}

// After a failure the shim has said what is lacking.
void explain_idle_run(const trace::Settings& settings, trace::RunNotes notes, bool failed) {
  if (failed) notes.files.clear();
  std::vector<std::string> words = {
      !notes.started       ? "no kernel was launched: no process started a CUDA driver."
      : notes.gpus.empty() ? "no kernel was launched: CUDA found no GPU. gpushim doctor says why."
                           : "no kernel was launched."};
  for (const auto& [sm, name] : notes.gpus) {
    const auto lacks = what_files_lack({notes.files.begin(), notes.files.end()}, name,
                                       {sm, notes.driver.value_or(Version{}), settings.allowed});
    for (std::size_t i = 0; i < std::min(lacks.size(), kMostFilesNamed); ++i) {
      words.push_back(lacks[i].message);
      if (i == 0 || lacks[i].advice != lacks[i - 1].advice) words.push_back(lacks[i].advice);
    }
  }
  tell(settings, words);
}

// `untraced` is set if some events may not have reached the folder.
std::vector<std::string> summary(const Result<Findings>& findings, bool untraced) {
  if (untraced) {
    return {"the trace's folder cannot be written, so any failures are in the messages above.",
            "To keep a trace, name another folder with --trace."};
  }
  if (!findings) return {findings.error().message};
  const bool any = findings->unrepaired() + findings->repaired() + findings->refused() > 0 ||
                   !findings->changes.empty();
  return {any ? counts_in_words(*findings) + ". `gpushim report` explains."
              : "no CUDA failure was recorded."};
}

}  // namespace

int run(const RunOptions& options) {
  Variables variables = options.variables;
  std::erase_if(variables, [](const auto& one) { return one.second.empty(); });
  set_variables(variables);
  if (const auto error = add_paths("GPUSHIM_PACKS", options.packs)) return give_up(*error);
  if (const auto error = add_paths("GPUSHIM_DONORS", options.donors)) return give_up(*error);
  const trace::Settings settings = trace::read_settings();
  if (const auto error = wrong_option(settings, variables)) return give_up(*error);
  // The command's children may start in other folders.
  if (settings.trace.starts_with('/')) set_variables({{"GPUSHIM_TRACE", settings.trace}});
  if (variables.contains("GPUSHIM_CACHE")) set_variables({{"GPUSHIM_CACHE", settings.cache}});
  std::random_device random;
  const std::string run_name = hex(std::uint64_t{random()} << 32 | random());
  set_variables({{"GPUSHIM_RUN", run_name}});

  const Scratch scratch;
  const fs::path notes = scratch.path / "notes";
  const bool noting =
      !scratch.path.empty() && settings.log != trace::Level::kQuiet && std::ofstream(notes);
  if (noting) set_variables({{trace::kRunNotesVariable, notes}});
  if (!options.keep_driver && settings.repair != plan::Mode::kOff) choose_driver(settings, scratch);
  const auto preload = preload_variables();
  if (!preload) return give_up(preload.error());
  set_variables(*preload);
  // The shim gives AddressSanitizer this default too, but a program's own defaults hide the shim's.
  set_variables({{"ASAN_OPTIONS", with_first("ASAN_OPTIONS", "verify_asan_link_order=0")}});

  const int status = supervise(options.command);
  if (status == kNotFound || status == kCannotExecute || settings.log == trace::Level::kQuiet)
    return status;
  // The command's status must come through whatever goes wrong in explaining it.
  try {
    const bool traced = settings.trace.starts_with('/');
    const auto findings = gather(traced ? traces_of_run(settings.trace, run_name) : Paths());
    const trace::RunNotes noted = trace::read_run_notes(notes);
    if (noting && !noted.launched)
      explain_idle_run(settings, noted, findings && findings->root_cause() != nullptr);
    // The notes may have had no room either.
    const bool untraced = noted.diverted || (!noted.started && !can_hold_traces(settings.trace));
    if (traced || settings.trace.empty()) trace::print(summary(findings, untraced));
  } catch (const std::exception& error) {
    give_up({error.what()});
  }
  return status;
}

}  // namespace gpushim::command
