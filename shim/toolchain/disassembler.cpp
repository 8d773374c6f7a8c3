#include "toolchain/disassembler.hpp"

#include <map>
#include <mutex>
#include <set>

#include "base/paths.hpp"
#include "base/per_process.hpp"
#include "libraries/file.hpp"
#include "plan/methods/lift.hpp"
#include "plan/releases.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/standby.hpp"

namespace gpushim::toolchain {
namespace {

struct DisassemblerSearches {
  std::mutex mutex;
  std::map<std::vector<std::string>, std::vector<std::string>> by_folders;
  std::map<std::string, std::optional<Version>> releases;  // by path
};

constinit PerProcess<DisassemblerSearches> disassembler_searches;

}  // namespace

std::vector<std::string> find_disassemblers(const std::vector<std::string>& folders) {
  DisassemblerSearches& done = disassembler_searches.get();
  const std::lock_guard lock(done.mutex);
  if (const auto known = done.by_folders.find(folders); known != done.by_folders.end())
    return known->second;
  std::vector<std::string> found;
  std::set<std::string> seen;
  for (const std::string& path : find_programs("nvdisasm", folders)) {
    if (is_regular_file(path) && access(path.c_str(), X_OK) == 0 &&
        seen.insert(libraries::real_path(path)).second)
      found.push_back(path);
  }
  return done.by_folders[folders] = found;
}

std::vector<std::string> find_disassemblers(const std::vector<std::string>& folders, int source) {
  std::vector<std::string> found = find_disassemblers(folders);
  if (!plan::needs_old_disassembler(source)) return found;
  DisassemblerSearches& done = disassembler_searches.get();
  const std::lock_guard lock(done.mutex);
  std::erase_if(found, [&](const std::string& path) {
    if (!done.releases.contains(path)) done.releases[path] = release_of(ask_for_build(path));
    const std::optional<Version> cuda = done.releases[path];
    return cuda && !plan::compiles_for(*cuda, source);
  });
  return found;
}

Result<std::string> run_nvdisasm(const std::string& nvdisasm, std::vector<std::string> options,
                                 std::string_view input, std::string_view last_address) {
  // A line of a listing is some seven times as long as its instruction.
  constexpr std::size_t kMostGrowth = 16;
  const std::size_t longest_log = std::max(kLongestLog, input.size() * kMostGrowth);
  const std::chrono::milliseconds patience = trace::settings().compile_patience;
  options.insert(options.begin(), nvdisasm);
  const auto is_whole = [&](const Finished& one) {
    return one.failure.empty() && one.log.rfind(last_address) != std::string::npos;
  };
  auto early = last_address.empty()
                   ? std::nullopt
                   : run_on_standby({options, input, patience.count(), longest_log}, is_whole);
  std::vector<std::string> command = options;
  command.emplace_back(kInputPath);
  auto done = early ? *std::move(early) : run_subprocess(command, input, patience, {}, longest_log);
  if (!done) return done.error();
  // The status is lost if the program reaps every child, so the words count too.
  for (const std::string_view complaint : {"nvdisasm fatal", "nvdisasm error"}) {
    if (const std::size_t at = done->log.find(complaint); at != std::string::npos)
      return Error{std::string(first_line(std::string_view(done->log).substr(at)))};
  }
  if (!done->failure.empty()) return make_error("{} {}", nvdisasm, done->failure);
  if (!last_address.empty()) allow_standby(options);
  return std::move(done->log);
}

}  // namespace gpushim::toolchain
