#include "simgpu/images/ptxas.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "simgpu/images/bytes.hpp"
#include "simgpu/images/cache.hpp"
#include "simgpu/images/ptx.hpp"
#include "simgpu/machine/settings.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

namespace fs = std::filesystem;
using Arguments = std::vector<std::string>;

// The real driver's name for its input, so that logs read alike.
constexpr const char* kInput = "application ptx input";
// nvlink tells an input by its name.
constexpr const char* kObject = "input.cubin";
constexpr const char* kOutput = "output.cubin";
constexpr std::string_view kAccepted = "accepted\n";

struct Ptxas {
  std::string path;
  Version release;
};

class ScratchFolder {
 public:
  ScratchFolder() : path_(fmt::format("{}/simgpu-XXXXXX", variable("TMPDIR", "/tmp"))) {
    if (mkdtemp(path_.data()) != nullptr) return;
    warn(fmt::format("cannot make a folder like {} for ptxas.", path_));
    fail(CUDA_ERROR_OPERATING_SYSTEM);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  std::string file(std::string_view name) const { return fmt::format("{}/{}", path_, name); }

 private:
  std::string path_;
};

// The cubin that ptxas writes, or else what it prints, after kAccepted if it ended well.
std::string run(Arguments command, const std::string& input) {
  const ScratchFolder folder;
  require(write_file(folder.file(is_elf(input) ? kObject : kInput), input),
          CUDA_ERROR_OPERATING_SYSTEM);
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.file("").c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "log", O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // An empty environment keeps LD_PRELOAD out, and the verdict a function of the cache's key.
  char* environment[] = {nullptr};
  pid_t child = 0;
  const int error =
      posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (error != 0 || WIFSIGNALED(status)) {
    warn(fmt::format("{} gave no verdict: {}", command[0],
                     error != 0 ? std::strerror(error) : strsignal(WTERMSIG(status))));
    fail(CUDA_ERROR_UNKNOWN);
  }
  std::string cubin = read_file(folder.file(kOutput)).value_or("");
  if (status == 0 && is_elf(cubin)) return cubin;
  return fmt::format("{}{}", status == 0 ? kAccepted : "",
                     read_file(folder.file("log")).value_or(""));
}

std::string run_cached(const Arguments& command, const std::string& input) {
  std::error_code ignored;
  const std::string key = fmt::format(
      "{}\n{}\n{}\n{}", gpushim::join(command, "\n"), fs::file_size(command[0], ignored),
      fs::last_write_time(command[0], ignored).time_since_epoch().count(), input);
  if (auto known = find_cached(key)) return std::move(*known);
  std::string result = run(command, input);
  // An empty one is a full disk, perhaps, and not a verdict to keep.
  if (!result.empty()) store_cached(key, result);
  return result;
}

std::vector<std::string> candidates() {
  if (!settings().ptxas.empty()) return {settings().ptxas};
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const auto& group : fs::directory_iterator(variable("GPUSHIM_DEPS", SIMGPU_DEPS), ignored)) {
    paths.push_back(group.path() / "bin/ptxas");
  }
  paths.emplace_back(SIMGPU_TOOLKIT "/bin/ptxas");
  const std::string search = variable("PATH");
  for (const auto folder : gpushim::split(search, ':'))
    paths.push_back(fmt::format("{}/ptxas", folder));
  return paths;
}

Version release_of(const std::string& path) {
  constexpr std::string_view kLabel = "release ";
  const std::string banner = run_cached({path, "--version"}, "");
  const std::size_t label = banner.find(kLabel);
  if (label == banner.npos) return {};
  const std::size_t begin = label + kLabel.size();
  return Version::parse(banner.substr(begin, banner.find(',', begin) - begin)).value_or(Version{});
}

// The driver's own compiler is best matched by the oldest that is no older, or else the newest.
bool is_closer(Version release, Version other) {
  const Version driver = settings().driver;
  return release >= driver && other >= driver ? release < other : release > other;
}

std::optional<Ptxas> find_ptxas(const Gpu& gpu) {
  std::optional<Ptxas> best;
  for (const std::string& candidate : candidates()) {
    if (access(candidate.c_str(), X_OK) != 0) continue;
    const std::string path = fs::absolute(candidate);
    const Version release = release_of(path);
    if (gpu.compiled_by(release) && (!best || is_closer(release, best->release))) {
      best = Ptxas{path, release};
    }
  }
  if (!best) {
    warn(
        fmt::format("WARNING: found no ptxas for sm_{}, so PTX that a real driver would refuse may "
                    "run. Name one with --ptxas.",
                    gpu.sm));
  }
  return best;
}

const std::optional<Ptxas>& ptxas_for(const Gpu& gpu) {
  static auto& found = *new std::map<int, std::optional<Ptxas>>;
  if (!found.contains(gpu.sm)) found[gpu.sm] = find_ptxas(gpu);
  return found[gpu.sm];
}

// `kind` is "sm_" to compile or "compute_" to parse. Gives nothing where no ptxas knows the GPU.
std::optional<std::string> judge(const std::string& ptx, const Gpu& gpu, std::string_view kind,
                                 const Arguments& options) {
  const std::optional<Ptxas>& ptxas = ptxas_for(gpu);
  if (!ptxas) return std::nullopt;

  // A 13.0 driver compiles PTX 9.0 for sm_70, which no ptxas does. The driver's limit has been
  // checked by now, so the compiler judges the instructions under the newest version it knows.
  const PtxHeader header = read_ptx_header(ptx);
  std::string input = ptx;
  if (const auto newest = newest_ptx(ptxas->release); newest && header.version > *newest) {
    input.replace(header.version_text.data() - ptx.data(), header.version_text.size(),
                  newest->text());
  }
  gpushim::Arch arch{gpu.sm};
  if (header.target.sm / 10 == gpu.sm / 10) arch.lock = header.target.lock;
  const std::string name = fmt::format("{}{}", kind, arch.text().substr(std::strlen("sm_")));
  Arguments command{ptxas->path, "-arch", name, kInput, "-o", kOutput};
  command.insert(command.end(), options.begin(), options.end());
  std::string result = run_cached(command, input);
  if (is_elf(result) || result.starts_with(kAccepted)) return result;
  fail(CUDA_ERROR_INVALID_PTX, std::string(gpushim::trim(result)));
}

Cubin compile(const std::string& ptx, const Gpu& gpu, const Arguments& options) {
  const auto result = judge(ptx, gpu, "sm_", options);
  return result ? read_cubin(*result) : Cubin{};
}

}  // namespace

Cubin assemble(const std::string& ptx, const Gpu& gpu, Linkage linkage, std::string_view options) {
  const auto words = gpushim::split(options.substr(0, options.find('\0')), ' ');
  Arguments arguments(words.begin(), words.end());
  // The entry of an object has this option even where the driver loads it as a whole program.
  std::erase_if(arguments,
                [](const auto& word) { return word == "-c" || word == "--compile-only"; });
  if (linkage == Linkage::kRelocatable) arguments.emplace_back("--compile-only");
  return compile(ptx, gpu, arguments);
}

Cubin assemble_kernel(const std::string& ptx, const Gpu& gpu, const std::string& kernel) {
  return compile(ptx, gpu, {"--entry", kernel});
}

std::optional<std::string> assemble_and_link(const std::string& ptx, const Gpu& gpu,
                                             bool line_info) {
  Arguments options{"--compile-only"};
  if (line_info) options.emplace_back("--generate-line-info");
  const auto object = judge(ptx, gpu, "sm_", options);
  if (!object) return std::nullopt;
  const std::string nvlink = fs::path(ptxas_for(gpu)->path).replace_filename("nvlink");
  if (access(nvlink.c_str(), X_OK) != 0) return std::nullopt;
  std::string cubin =
      run_cached({nvlink, fmt::format("-arch=sm_{}", gpu.sm), kObject, "-o", kOutput}, *object);
  if (!is_elf(cubin)) fail(CUDA_ERROR_INVALID_PTX, std::string(gpushim::trim(cubin)));
  return cubin;
}

void parse(const std::string& ptx, const Gpu& gpu) { judge(ptx, gpu, "compute_", {}); }

}  // namespace simgpu
