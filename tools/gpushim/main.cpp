// The command line of `gpushim`. Each subcommand's work is in the file of its name.
#include <CLI/CLI.hpp>

#include "base/release.hpp"
#include "report.hpp"
#include "run.hpp"
#include "status.hpp"

namespace gpushim::command {
namespace {

// Runs `work` on the options, and keeps its status, if the subcommand is chosen.
template <typename Options>
Options& on_chosen(CLI::App& subcommand, int (*work)(const Options&), int& status) {
  const auto options = std::make_shared<Options>();
  subcommand.callback([options, work, &status] { status = work(*options); });
  return *options;
}

void add_run(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("run", "Run a program with the shim preloaded");
  command.footer("Example:\n  gpushim run --repair all -- python infer.py");
  command.positionals_at_end();
  RunOptions& options = on_chosen(command, run, status);
  const auto setting = [&](const char* flag, const char* variable, const char* help) {
    return command.add_option(flag, options.variables[variable], help);
  };
  const auto one_of = [](const std::vector<std::string>& words) {
    return CLI::IsMember(words, CLI::ignore_case);
  };
  setting("--repair", "GPUSHIM_REPAIR", "Which repairs to make")
      ->check(one_of({"off", "safe", "all"}));
  setting("--trace", "GPUSHIM_TRACE", "Folder for traces, stderr or off");
  setting("--calls", "GPUSHIM_CALLS", "Which calls to trace")->check(one_of({"failures", "all"}));
  setting("--log", "GPUSHIM_LOG", "How much to print")->check(one_of({"quiet", "normal", "debug"}));
  setting("--cache", "GPUSHIM_CACHE", "Folder for repaired kernels, or off");
  setting("--pretend", "GPUSHIM_PRETEND",
          "Repair as for an older GPU and driver, such as sm_60,12.0");
  command.add_option("command", options.command, "The program and its arguments")->required();
}

void add_report(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("report", "Explain the latest run, or the named traces");
  command.footer("Examples:\n  gpushim report\n  gpushim report traces/ --json");
  ReportOptions& options = on_chosen(command, report, status);
  command.add_option("path", options.path, "A trace, or a folder of them");
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace
}  // namespace gpushim::command

int main(int argc, char** argv) {
  using namespace gpushim::command;
  CLI::App app("Explains and repairs CUDA programs that do not match their machine.", "gpushim");
  app.set_version_flag("--version", gpushim::cat("gpushim ", gpushim::release()));
  app.require_subcommand(1);
  int status = kFine;
  add_run(app, status);
  add_report(app, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kFine : kUnusable;
  } catch (const std::exception& error) {
    return give_up({error.what()});
  }
  return status;
}
