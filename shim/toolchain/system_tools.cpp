#include "toolchain/system_tools.hpp"

#include "base/text.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/subprocess.hpp"

namespace gpushim::toolchain {
namespace {

// How long to wait for a process that is lowering the same code. It may have been stopped.
constexpr std::chrono::seconds kLongestLowering(20);

Result<std::string> run_nvdisasm(const std::string& nvdisasm, std::string_view cubin,
                                 const std::string& symbols) {
  std::vector<std::string> command = {nvdisasm, "--print-code", "--no-dataflow", kInputPath};
  if (!symbols.empty()) command.insert(command.end(), {"--cuda-function-index", symbols});
  auto done = run_subprocess(command, cubin, trace::settings().compile_patience);
  if (!done) return done.error();
  // The status is lost if the program reaps every child, so the words count too.
  for (const std::string_view complaint : {"nvdisasm fatal", "nvdisasm error"}) {
    if (const std::size_t at = done->log.find(complaint); at != std::string::npos)
      return Error{std::string(first_line(std::string_view(done->log).substr(at)))};
  }
  if (!done->failure.empty()) return make_error("{} {}", nvdisasm, done->failure);
  return std::move(done->log);
}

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
Result<std::string> SystemTools::disassemble(std::string_view cubin, Arch arch,
                                             const std::string& symbols) {
  if (!nvdisasm_.empty()) return run_nvdisasm(nvdisasm_, cubin, symbols);
  std::string complaint;
  for (const std::string& nvdisasm : find_programs("nvdisasm", folders_)) {
    auto text = run_nvdisasm(nvdisasm, cubin, symbols);
    if (text) {
      nvdisasm_ = nvdisasm;
      return text;
    }
    complaint = fmt::format(" ({})", text.error().message);
  }
  return make_error(
      "found no nvdisasm that can check machine code for {}{}. Put the folder of one from CUDA "
      "12.9 or, for sm_75 and later, from the program's own CUDA in GPUSHIM_LIBRARIES.",
      arch.text(), complaint);
}

}  // namespace gpushim::toolchain
