// The command line of `gpushim`. Each subcommand's work is in the file of its name.
#include <CLI/CLI.hpp>

#include "base/files.hpp"
#include "base/release.hpp"
#include "cache.hpp"
#include "common/status.hpp"
#include "common/targets.hpp"
#include "doctor/doctor.hpp"
#include "env.hpp"
#include "fix/fix.hpp"
#include "inspect/inspect.hpp"
#include "lower.hpp"
#include "pack/nvrtc_worker.hpp"
#include "pack/pack.hpp"
#include "prepare/prepare.hpp"
#include "report/report.hpp"
#include "run/run.hpp"
#include "selftest/selftest.hpp"
#include "selftest/workers.hpp"
#include "trace/typed_values.hpp"

namespace gpushim::command {
namespace {

// Runs `work` on the options, and keeps its status, if the subcommand is chosen.
template <typename Options>
Options& on_chosen(CLI::App& subcommand, int (*work)(const Options&), int& status) {
  const auto options = std::make_shared<Options>();
  subcommand.callback([options, work, &status] { status = work(*options); });
  return *options;
}

template <typename T>
void add_list(CLI::App& command, const char* flag, std::vector<std::string>& values,
              Result<T> (*named)(const std::string&), const char* help) {
  const auto add = [&values, flag, named](const std::string& list) {
    const auto items = items_of(list, named);
    if (items.empty()) throw CLI::ValidationError(flag, "the list is empty");
    values.insert(values.end(), items.begin(), items.end());
  };
  command.add_option_function<std::string>(flag, add, help)->trigger_on_parse();
}

// A shell leaves the ~ of --option=~/x alone.
template <typename Paths>
CLI::Option* add_path(CLI::App& command, const char* flag, Paths& paths, const char* help) {
  return command.add_option(flag, paths, help)->transform(trace::with_home);
}

void add_cache_folder(CLI::App& command, std::string& folder) {
  const auto parse = [](const std::string& text) {
    if (text.empty()) throw CLI::ValidationError("the value is empty");
    const auto parsed = trace::parse_folder(trace::bare_value(text));
    if (!parsed) throw CLI::ValidationError(fmt::format("{} {}", text, parsed.error().message));
    return *parsed;
  };
  command.add_option("--cache", folder, "The cache's folder, in place of GPUSHIM_CACHE")
      ->transform(parse);
}

void add_run(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("run", "Run a program with the shim preloaded");
  command.footer(
      "Examples:\n  gpushim run -- python infer.py\n  gpushim run --donor other/libtorch_cuda.so "
      "-- python infer.py");
  command.positionals_at_end();
  RunOptions& options = on_chosen(command, run, status);
  const auto setting = [&](const char* flag, const char* variable, const char* help) {
    return command.add_option(flag, options.variables[variable], help);
  };
  setting("--repair", "GPUSHIM_REPAIR", "Which repairs to make: off, safe or all");
  setting("--trace", "GPUSHIM_TRACE", "Folder for traces, stderr or off");
  setting("--calls", "GPUSHIM_CALLS", "Which calls to trace: failures or all");
  setting("--log", "GPUSHIM_LOG", "How much to print: quiet, normal or debug");
  setting("--cache", "GPUSHIM_CACHE", "Folder for repaired kernels, or off");
  setting("--pretend", "GPUSHIM_PRETEND", "Repair as for another machine, such as sm_60,12.0");
  setting("--skip", "GPUSHIM_SKIP", "Repairs to leave out, such as 'kernel=gemv*'");
  add_path(command, "--pack", options.packs, "A folder of replacement kernels")
      ->allow_extra_args(false);
  add_path(command, "--donor", options.donors, "Another build to take kernels from")
      ->allow_extra_args(false);
  command.add_flag("--keep-driver", options.keep_driver, "Do not look for a better driver library");
  command.add_option("command", options.command, "The program and its arguments")->required();
}

void add_fix(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("fix", "Get what this environment needs on this GPU");
  command.footer(
      "It prints its plan, and asks before it changes anything.\n\n"
      "Examples:\n  gpushim fix\n  gpushim fix --reinstall\n  gpushim fix --yes --gpu P100\n"
      "  gpushim fix ./program");
  FixOptions& options = on_chosen(command, fix, status);
  command.add_option("paths", options.paths, "Packages, files or folders; none for all packages");
  command.add_flag("--reinstall", options.reinstall, "Install an official build that fits");
  command.add_flag("--dry-run", options.dry_run, "Only print the plan");
  command.add_flag("-y,--yes", options.yes, "Do not ask");
  add_path(command, "--python", options.python, "The interpreter whose packages count");
  add_list(command, "--gpu", options.gpus, gpu_named, "GPUs, in place of this machine's");
  add_list(command, "--driver", options.drivers, driver_named, "A driver, such as 12.4 or 550");
  command.add_option("--index-url", options.index, "A mirror or conda channel to install from");
}

void add_report(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("report", "Explain the latest run, or the named traces");
  command.footer("Examples:\n  gpushim report\n  gpushim report traces/ --markdown");
  ReportOptions& options = on_chosen(command, report, status);
  command.add_option("path", options.path, "A trace, a log, a folder of them, or - for a pipe");
  command.add_option("--run", options.run)->group("");
  command.add_option("--timeline", options.timeline, "Also write this file, for Perfetto");
  command.add_flag("--markdown", options.markdown, "Print text for a bug report")
      ->excludes(command.add_flag("--json", options.json, "Print JSON"));
}

void add_inspect(CLI::App& app, int& status) {
  CLI::App& command =
      *app.add_subcommand("inspect", "Say whether packages or files would run on a GPU");
  command.footer(
      "The exit status is 0 if all would run or be repaired, 1 if not, and 2 if a file\n"
      "cannot be read.\n\n"
      "Examples:\n  gpushim inspect\n  gpushim inspect torch --gpu P100\n"
      "  gpushim inspect .venv --gpu P100,\"RTX 5090\" --driver 570\n"
      "  gpushim inspect dist/*.whl --gpu sm_75,sm_90 --driver 12.4 --repair off");
  InspectOptions& options = on_chosen(command, inspect, status);
  command.add_option("paths", options.paths, "Packages, files or folders; none for all packages");
  add_path(command, "--python", options.python, "The interpreter whose packages count");
  add_list(command, "--gpu", options.gpus, gpu_named, "GPUs, such as sm_60,A100");
  add_list(command, "--driver", options.drivers, driver_named, "Drivers, such as 12.4,535");
  command.add_option("--repair", options.repair, "Which repairs to count on: off, safe or all");
  command.add_flag("--deep", options.deep, "Try every kernel that needs a repair");
  command.add_flag("-v,--verbose", options.verbose, "Show each file, and the code that it has");
  command.add_flag("--json", options.json, "Print JSON");
}

void add_lower(CLI::App& app, int& status) {
  CLI::App& command =
      *app.add_subcommand("lower", "Rewrite GPU code as PTX for another GPU and driver");
  command.footer(
      "Refused kernels are left out and listed, and the exit status is then 1.\n\n"
      "Examples:\n  gpushim lower in.ptx --gpu sm_60 --driver 12.9 -o out.ptx\n"
      "  gpushim lower in.ptx --gpu 7.5 --driver 535 --kernel 'scale<float>' -o -");
  LowerOptions& options = on_chosen(command, lower, status);
  command.add_option("input", options.input, "A PTX file, a cubin or a fat binary")->required();
  command.add_option("--gpu", options.gpu, "The GPU, such as sm_60")->required();
  command.add_option("--driver", options.driver, "The driver, such as 12.4 or 550")->required();
  command.add_option("--kernel", options.kernel, "Only this kernel, with what it uses");
  add_path(command, "-o,--output", options.output, "The file to write, or -")->required();
  command.add_flag("--json", options.json, "Print JSON");
}

void add_prepare(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("prepare", "Fill the cache ahead of time, with no GPU");
  command.footer(
      "With no path, it is the active Python environment, on this machine's GPU.\n"
      "A trace gives the kernels that a run used, and its GPU and driver.\n"
      "If it is stopped, the next run goes on from there.\n\n"
      "Examples:\n  gpushim prepare\n  gpushim prepare ~/.local/state/gpushim\n"
      "  gpushim prepare libggml-cuda.so --gpu sm_60,sm_70 --driver 12.4");
  PrepareOptions& options = on_chosen(command, prepare, status);
  command.add_option("paths", options.paths, "Traces, binaries, PTX, folders or packages");
  add_path(command, "--python", options.python, "The interpreter whose packages count");
  add_list(command, "--gpu", options.gpus, gpu_named, "GPUs, such as sm_60,sm_70");
  add_list(command, "--driver", options.drivers, driver_named, "Drivers, such as 12.4,535");
  add_cache_folder(command, options.cache);
  command.add_option("-j,--jobs", options.jobs, "Threads; by default one for each processor");
  command.add_flag("--json", options.json, "Print JSON");
}

void add_doctor(CLI::App& app, int& status) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Check this machine's GPUs, driver and packages");
  command.footer("Examples:\n  gpushim doctor\n  gpushim doctor --python .venv/bin/python --json");
  DoctorOptions& options = on_chosen(command, doctor, status);
  add_path(command, "--python", options.python, "The interpreter whose packages count");
  add_path(command, "--root", options.root, "Where the host's /proc, /sys and /dev are")
      ->check(CLI::ExistingDirectory);
  command.add_flag("-v,--verbose", options.verbose,
                   "List every library, and advise on every problem");
  command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--preload-probe", options.preload_probe)->group("");
}

void add_selftest(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("selftest", "Prove the repairs on this machine's GPU");
  command.footer(
      "It takes about a minute, on the first GPU of CUDA_VISIBLE_DEVICES. The shim\n"
      "refuses a family of repairs that has failed, until it passes.\n\n"
      "Examples:\n  gpushim selftest\n  gpushim selftest --markdown > report.md\n"
      "  gpushim selftest matrices --all");
  SelftestOptions& options = on_chosen(command, selftest, status);
  command.add_option("names", options.names, "Families, or parts of checks' names; none for all");
  command.add_flag("--all", options.all, "Run every case, in place of a sample");
  command.add_flag("--markdown", options.markdown, "Print a report to paste")
      ->excludes(command.add_flag("--json", options.json, "Print JSON"));
  command.add_option(kWorkerOption, options.orders)->group("");
}

void add_env(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("env", "Print the line that preloads the shim");
  command.footer(
      "Examples:\n  eval \"$(gpushim env)\"\n  LD_PRELOAD=$(gpushim env --path) python infer.py");
  EnvOptions& options = on_chosen(command, env, status);
  command.add_flag("--path", options.path, "Print the library's path alone")
      ->excludes(command.add_flag("--json", options.json, "Print JSON"));
}

void add_pack(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("pack", "Work with packs of replacement kernels")
                           ->footer("Example:\n  gpushim pack check my-pack --against libphi.so")
                           ->require_subcommand(1)
                           ->add_subcommand("check", "List what a pack or donor leaves missing");
  command.footer(
      "It needs no GPU. The exit status is 1 if a kernel is missing or refused.\n\n"
      "Examples:\n  gpushim pack check my-pack --against libphi.so --gpu sm_60\n"
      "  gpushim pack check other/libtorch_cuda.so --against libtorch_cuda.so");
  PackOptions& options = on_chosen(command, pack_check, status);
  command.add_option("pack", options.pack, "A pack's folder, or a donor")->required();
  add_path(command, "--against", options.against, "The program, library or folder to repair")
      ->required();
  command.add_option("--gpu", options.gpu, "Leave out what runs on this GPU anyway");
  command.add_option("--driver", options.driver, "The driver, such as 12.4 or 550");
  command.add_flag("--json", options.json, "Print JSON");
}

void add_cache(CLI::App& app, int& status) {
  CLI::App& command = *app.add_subcommand("cache", "Show or clear the cache of repaired kernels");
  command.footer("Examples:\n  gpushim cache\n  gpushim cache clear");
  CacheOptions& options = on_chosen(command, cache, status);
  command.add_option("action", options.action, "What to do")
      ->check(CLI::IsMember({"show", "clear"}));
  add_cache_folder(command, options.folder);
  command.add_flag("--json", options.json, "Print JSON");
}

std::string usage_error(const CLI::App* app, const CLI::Error& error) {
  std::string words = "gpushim";
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    words += ' ' + app->get_name();
  }
  // Of a misspelt command, CLI11 says only that one is required.
  const bool misspelt = app->get_require_subcommand_min() > 0 && !app->remaining().empty();
  const std::string cause = misspelt ? app->remaining()[0] + " is not a command" : error.what();
  return fmt::format("gpushim: {}\nSee `{} --help`.\n", printable(cause), words);
}

}  // namespace
}  // namespace gpushim::command

int main(int argc, char** argv) {
  using namespace gpushim::command;
  if (argc == 2 && argv[1] == gpushim::pack::kNvrtcWorkerFlag) gpushim::pack::serve_nvrtc();
  CLI::App app("Explains and repairs CUDA programs that do not match their machine.", "gpushim");
  app.set_version_flag("--version", fmt::format("gpushim {}", gpushim::release()));
  app.footer(
      "Examples:\n"
      "  gpushim fix                       get what this environment needs on this GPU\n"
      "  gpushim run -- python infer.py    run it, and repair what can be repaired\n"
      "  gpushim report                    what failed in that run, and why\n"
      "  gpushim inspect torch --gpu P100  would this run there?\n"
      "  gpushim doctor                    what is wrong with this machine?\n"
      "  gpushim selftest                  do the repairs work on this GPU?");
  app.require_subcommand(1);
  app.failure_message(usage_error);
  int status = kFine;
  add_run(app, status);
  add_fix(app, status);
  add_report(app, status);
  add_inspect(app, status);
  add_doctor(app, status);
  add_selftest(app, status);
  add_lower(app, status);
  add_prepare(app, status);
  add_cache(app, status);
  add_env(app, status);
  add_pack(app, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    status = app.exit(error) == 0 ? kFine : kUnusable;
  } catch (const std::exception& error) {
    return give_up({error.what()});
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    return give_up(gpushim::system_error("cannot write to standard output"));
  return status;
}
