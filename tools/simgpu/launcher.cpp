// simgpu [options] -- CMD: runs a command with the simulated driver as its libcuda.so.1.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "simgpu/machine/settings.hpp"
#include "simgpu/machine/status.hpp"

namespace {

namespace fs = std::filesystem;

constexpr int kUsageError = 2;

enum class Kind { kValue, kPath, kValues, kPaths };

// Each option becomes a variable, which the driver reads.
struct Option {
  const char* name;
  const char* variable;
  Kind kind;
  const char* shape;
  const char* help;
};

constexpr Option kOptions[] = {
    {"--gpu", "SIMGPU_GPU", Kind::kValue, "LIST", "GPUs, such as sm_60,sm_89, or none (sm_80)"},
    {"--driver", "SIMGPU_DRIVER", Kind::kValue, "X.Y", "The driver's CUDA release (13.0)"},
    {"--fail", "SIMGPU_FAIL", Kind::kValues, "NAME=CODE[@N]",
     "Fail a driver or cuBLAS call, every time or only the Nth; repeatable"},
    {"--miscompile", "SIMGPU_MISCOMPILE", Kind::kValues, "OLD=NEW",
     "Run PTX with NEW in place of each OLD, as a faulty GPU; repeatable"},
    {"--log", "SIMGPU_LOG", Kind::kPath, "FILE", "Write a line for each such call"},
    {"--lazy-error", "SIMGPU_LAZY_ERROR", Kind::kValue, "STAGE",
     "Where a lazily loaded library first fails: load, get-kernel, get-function (default), launch"},
    {"--ptxas", "SIMGPU_PTXAS", Kind::kPath, "PATH", "The compiler that judges PTX"},
    {"--cache", "SIMGPU_CACHE", Kind::kPath, "DIR", "Where its verdicts are kept"},
    {"--cubin-ptx", "SIMGPU_CUBIN_PTX", Kind::kPaths, "[CUBIN=]PTX",
     "Run a cubin from the PTX that it was built from; repeatable"},
    {"--runtime", "SIMGPU_RUNTIME", Kind::kValue, "12|13",
     "Make simgpu's runtime load kernels as this major release does (its own)"},
    {"--cublas", "SIMGPU_CUBLAS", Kind::kValue, "RELEASE",
     "Put simgpu's cuBLAS on the library path: 10, 11.2, 11, 12.8, 12, 13 or 13.11"},
};

// The command may change its working directory.
std::string absolute_paths(const std::string& value) {
  const std::size_t equals = value.find('=');
  const bool is_pair = equals != value.npos && fs::is_regular_file(value.substr(0, equals));
  if (!is_pair) return fs::absolute(value);
  return fmt::format("{}={}", fs::absolute(value.substr(0, equals)).string(),
                     fs::absolute(value.substr(equals + 1)).string());
}

void export_option(const Option& option, std::vector<std::string> values) {
  for (std::string& value : values) {
    const bool is_path = option.kind == Kind::kPath || option.kind == Kind::kPaths;
    if (is_path && !value.empty()) value = absolute_paths(value);
  }
  setenv(option.variable, gpushim::join(values, {&simgpu::kListSeparator, 1}).c_str(), 1);
}

int refuse(const std::string& message, int status = kUsageError) {
  simgpu::warn(message);
  return status;
}

void put_first(const char* list, const fs::path& path) {
  const std::string others = simgpu::variable(list);
  setenv(list, fmt::format("{}{}{}", path.string(), others.empty() ? "" : ":", others).c_str(), 1);
}

int run(std::vector<std::string>& command) {
  const auto settings = simgpu::read_settings();
  if (!settings) return refuse(settings.error().message);
  if (!settings->log.empty() && !std::ofstream(settings->log)) {
    return refuse(fmt::format("--log: cannot write '{}'", settings->log));
  }

  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path() / "sim";
  if (!fs::exists(folder / "libcuda.so.1")) {
    return refuse(fmt::format("the simulated driver is missing from {}", folder.string()));
  }
  if (const std::string release = simgpu::variable("SIMGPU_CUBLAS"); !release.empty()) {
    const fs::path cublas = folder / fmt::format("cublas-{}", release);
    if (!fs::exists(cublas / "libcublas.so")) {
      return refuse(fmt::format("--cublas: there is no simulated cuBLAS in {}", cublas.string()));
    }
    put_first("LD_LIBRARY_PATH", cublas);
  }
  put_first("LD_LIBRARY_PATH", folder);
  if (simgpu::replaces_libraries()) put_first("LD_AUDIT", folder / "loader.so");

  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  const int error = errno;
  return refuse(fmt::format("cannot run '{}': {}", command[0], std::strerror(error)),
                error == ENOENT ? 127 : 126);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app("Runs a command on a simulated GPU: simgpu --gpu sm_60 --driver 12.4 -- CMD");
  for (const Option& option : kOptions) {
    const bool repeatable = option.kind == Kind::kValues || option.kind == Kind::kPaths;
    const auto store = [&option](const CLI::results_t& values) {
      export_option(option, values);
      return true;
    };
    app.add_option(option.name, CLI::callback_t(store), option.help)
        ->type_name(option.shape)
        ->multi_option_policy(repeatable ? CLI::MultiOptionPolicy::TakeAll
                                         : CLI::MultiOptionPolicy::TakeLast);
  }
  app.get_option("--runtime")->check(CLI::IsMember({"12", "13"}).description(""));
  app.add_flag_callback(
      "--bundled-ptx", [] { setenv("SIMGPU_BUNDLED_PTX", "1", 1); },
      "Run a cubin from the PTX of its own virtual architecture in the same fat binary");
  app.add_flag_callback(
      "--libraries", [] { setenv("SIMGPU_LIBRARIES", "1", 1); },
      "Load simgpu's runtime, cuBLAS and other libraries in place of the program's own");
  std::vector<std::string> command;

  // What follows "--" is kept from the parser, which would unpack an argument such as "[1,2]".
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (dashes != end) command.assign(dashes + 1, end);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (command.empty()) return refuse("no command: simgpu [options] -- CMD");
  return run(command);
}
