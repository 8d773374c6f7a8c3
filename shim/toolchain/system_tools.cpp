#include "toolchain/system_tools.hpp"

#include <deque>
#include <mutex>

#include "base/per_process.hpp"
#include "base/text.hpp"
#include "plan/methods/lift.hpp"
#include "sass/encoding.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/disassembler.hpp"

namespace gpushim::toolchain {
namespace {

// How long to wait for a process that is lowering the same code. It may have been stopped.
constexpr std::chrono::seconds kLongestLowering(20);

// Unpacked cubins, the latest last. PyTorch's come to 500 MB, of which a program uses a few dozen.
struct KeptInMemory {
  static constexpr std::uint64_t kMostBytes = 64 << 20;

  std::mutex mutex;
  std::deque<std::pair<std::shared_ptr<const void>, std::uint64_t>> values;
};

constinit PerProcess<KeptInMemory> kept_in_memory;

}  // namespace

Places places_in(const trace::Settings& settings) {
  return {settings.cache, settings.libraries, settings.cache_size};
}

void SystemTools::find_or_make(const image::Image& image, const CacheRequest& request) {
  if (identity_.empty()) {
    identity_ = fmt::format("{} {} {}", cache::digest_of(image.payload.text()).text(),
                            static_cast<int>(image.compression), image.unpacked_size);
  }
  const cache::Digest key = cache::key_for(fmt::format("{} {}", identity_, request.what));
  const auto found = [&] {
    const auto record = cache_.find(key);
    if (!record || !request.take(*record)) return false;
    keys.push_back(key);
    return true;
  };
  if (found()) return;
  const Turn turn = cache_.take_turn(
      key, request.runs_program ? trace::settings().compile_patience : kLongestLowering);
  const auto record = found() ? std::nullopt : request.make();
  if (!record) return;
  keys.push_back(key);
  if (const auto error = cache_.store(key, *record)) {
    trace::say("cache", {fmt::format("cannot write to the cache: {}.", error->message),
                         "Repairs go on, but each run makes them anew. Set GPUSHIM_CACHE to a "
                         "folder of your own, or to off."});
  }
}

std::optional<plan::Compiler> SystemTools::find_ptxas(plan::Target target, Version ptx) {
  return choose_compiler(find_compilers(folders_, cache_), target.sm, target.driver, ptx);
}

Result<std::string> SystemTools::assemble(const plan::Compiler& compiler, std::string_view ptx,
                                          Arch arch, const std::vector<std::string>& options) {
  return run_ptxas(compiler, ptx, arch, options);
}

// No one nvdisasm reads every architecture: that of CUDA 13 has dropped Pascal.
Result<std::string> SystemTools::ask_nvdisasm(const std::vector<std::string>& options,
                                              std::string_view input, Arch arch,
                                              std::string_view last_address) {
  if (!nvdisasm_.empty()) return run_nvdisasm(nvdisasm_, options, input, last_address);
  Error complaint;
  for (const std::string& nvdisasm : find_disassemblers(folders_, arch.sm)) {
    auto text = run_nvdisasm(nvdisasm, options, input, last_address);
    if (text) {
      nvdisasm_ = nvdisasm;
      return text;
    }
    complaint = text.error();
  }
  return Error{"gpushim " + plan::no_disassembler_words(arch.sm, {}, complaint.message)};
}

Result<std::string> SystemTools::disassemble(std::string_view cubin, Arch arch,
                                             const std::string& symbols) {
  std::vector<std::string> options = {"--print-code", "--no-dataflow"};
  if (!symbols.empty()) options.insert(options.end(), {"--cuda-function-index", symbols});
  return ask_nvdisasm(options, cubin, arch);
}

Result<std::string> SystemTools::list_instructions(std::string_view code, Arch arch) {
  const std::size_t last = code.size() - sass::instruction_bytes(arch.sm);
  return ask_nvdisasm({"-b", fmt::format("SM{}", arch.sm)}, code, arch,
                      standby_ ? fmt::format("/*{:04x}*/", last) : "");
}

std::string SystemTools::disassemblers() {
  std::string stamps = "nvdisasm:";
  for (const std::string& path : find_disassemblers(folders_)) {
    if (struct stat file{}; stat(path.c_str(), &file) == 0)
      stamps += fmt::format(" {} {}", file.st_size, file.st_mtim.tv_sec);
  }
  return stamps;
}

void SystemTools::keep_in_memory(std::shared_ptr<const void> value, std::uint64_t bytes) {
  KeptInMemory& kept = kept_in_memory.get();
  const std::lock_guard lock(kept.mutex);
  std::erase_if(kept.values, [&](const auto& one) { return one.first == value; });
  std::uint64_t total = bytes;
  for (const auto& [other, size] : kept.values) total += size;
  for (; !kept.values.empty() && total > KeptInMemory::kMostBytes; kept.values.pop_front())
    total -= kept.values.front().second;
  kept_ = kept.values.emplace_back(std::move(value), bytes).first;
}

SystemTools::~SystemTools() {
  const auto value = kept_.lock();
  KeptInMemory* kept = value ? kept_in_memory.peek() : nullptr;
  if (kept == nullptr) return;
  const std::lock_guard lock(kept->mutex);
  std::erase_if(kept->values, [&](const auto& one) { return one.first == value; });
}

}  // namespace gpushim::toolchain
