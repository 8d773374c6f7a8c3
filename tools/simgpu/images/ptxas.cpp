#include "simgpu/images/ptxas.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "simgpu/images/bytes.hpp"
#include "simgpu/images/ptx.hpp"
#include "simgpu/machine/settings.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

namespace fs = std::filesystem;
using gpushim::cat;
using Arguments = std::vector<std::string>;

// The real driver's name for its input, so that logs read alike.
constexpr const char* kInput = "application ptx input";
constexpr const char* kOutput = "output.cubin";

struct Ptxas {
  std::string path;
  Version release;
};

class ScratchFolder {
 public:
  ScratchFolder() : path_(cat(variable("TMPDIR", "/tmp"), "/simgpu-XXXXXX")) {
    if (mkdtemp(path_.data()) != nullptr) return;
    warn(cat("cannot make a folder like ", path_, " for ptxas."));
    fail(CUDA_ERROR_OPERATING_SYSTEM);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  std::string file(std::string_view name) const { return cat(path_, '/', name); }

 private:
  std::string path_;
};

bool write_file(const std::string& path, const std::string& bytes) {
  return static_cast<bool>(std::ofstream(path, std::ios::binary) << bytes << std::flush);
}

// The cubin that ptxas writes, or else what it prints.
std::string run(Arguments command, const std::string& input) {
  const ScratchFolder folder;
  require(write_file(folder.file(kInput), input), CUDA_ERROR_OPERATING_SYSTEM);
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
    warn(cat(command[0], " gave no verdict: ",
             error != 0 ? std::strerror(error) : strsignal(WTERMSIG(status))));
    fail(CUDA_ERROR_UNKNOWN);
  }
  const std::string cubin = read_file(folder.file(kOutput)).value_or("");
  return status == 0 && is_elf(cubin) ? cubin : read_file(folder.file("log")).value_or("");
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return gpushim::hex(hash.high64) + gpushim::hex(hash.low64);
}

std::string run_cached(const Arguments& command, const std::string& input) {
  std::error_code ignored;
  const std::string key =
      cat(gpushim::join(command, "\n"), '\n', fs::file_size(command[0], ignored), '\n',
          fs::last_write_time(command[0], ignored).time_since_epoch().count(), '\n', input);
  const std::string folder = settings().cache.empty() ? SIMGPU_CACHE : settings().cache;
  const std::string path = cat(folder, '/', digest(key));

  // An entry is the digest of the result, a newline and the result; a damaged one is a miss.
  const std::string entry = read_file(path).value_or("");
  std::string result = entry.substr(entry.find('\n') + 1);
  if (entry.starts_with(digest(result))) return result;

  result = run(command, input);
  if (result.empty()) return result;  // a full disk, perhaps, and not a verdict to keep
  fs::create_directories(folder, ignored);
  const std::string draft = cat(path, '.', getpid());
  if (write_file(draft, cat(digest(result), '\n', result))) fs::rename(draft, path, ignored);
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
  for (const auto folder : gpushim::split(search, ':')) paths.push_back(cat(folder, "/ptxas"));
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
    warn(cat("WARNING: found no ptxas for sm_", gpu.sm,
             ", so PTX that a real driver would refuse may run. Name one with --ptxas."));
  }
  return best;
}

std::string gpu_name(const Gpu& gpu, gpushim::Arch target) {
  if (target.sm / 10 != gpu.sm / 10) target.lock = gpushim::Arch::Lock::kNone;
  return gpushim::Arch{gpu.sm, target.lock}.text();
}

}  // namespace

std::optional<Cubin> assemble(const std::string& ptx, const Gpu& gpu, Linkage linkage) {
  static auto& found = *new std::map<int, std::optional<Ptxas>>;
  if (!found.contains(gpu.sm)) found[gpu.sm] = find_ptxas(gpu);
  const std::optional<Ptxas>& ptxas = found[gpu.sm];
  if (!ptxas) return std::nullopt;

  // A 13.0 driver compiles PTX 9.0 for sm_70, which no ptxas does. The driver's limit has been
  // checked by now, so the compiler judges the instructions under the newest version it knows.
  const PtxHeader header = read_ptx_header(ptx);
  std::string input = ptx;
  if (const auto newest = newest_ptx(ptxas->release); newest && header.version > *newest) {
    input.replace(header.version_text.data() - ptx.data(), header.version_text.size(),
                  newest->text());
  }
  Arguments command{ptxas->path, "-arch", gpu_name(gpu, header.target), kInput, "-o", kOutput};
  if (linkage == Linkage::kRelocatable) command.emplace_back("--compile-only");
  const std::string result = run_cached(command, input);
  if (!is_elf(result)) fail(CUDA_ERROR_INVALID_PTX, std::string(gpushim::trim(result)));
  return read_cubin(result);
}

}  // namespace simgpu
