#include "trace/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>

#include "base/files.hpp"
#include "trace/output.hpp"
#include "trace/settings.hpp"

namespace gpushim::trace {
namespace {

std::string time_for_name() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S", gmtime_r(&now, &parts))};
}

}  // namespace

void TraceFile::give_up(const std::string& what) {
  broken_ = true;
  say("trace", {cat("cannot write the trace: ", what, '.'),
                "Set GPUSHIM_TRACE to a writable folder, or to stderr. The program runs on."});
}

// Containers that share a folder have the same process ids, so the name may be taken.
bool TraceFile::create() {
  constexpr int kMostTries = 1000;
  const std::string& folder = settings().trace;
  if (!make_private_folders(folder)) return false;
  for (int attempt = 0; attempt < kMostTries; ++attempt) {
    path_ = cat(folder, '/', time_for_name(), '-', getpid(), attempt > 0 ? cat('-', attempt) : "",
                ".jsonl");
    const int descriptor =
        open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor >= 0) return close(descriptor) == 0;
    if (errno != EEXIST) break;
  }
  return false;
}

void TraceFile::append(std::string_view line) {
  const std::string& place = settings().trace;
  if (broken_ || place == "off") return;
  if (place == "stderr") {
    write_quietly(STDERR_FILENO, line);
  } else if (place.empty()) {
    give_up("neither HOME nor XDG_STATE_HOME is set");
  } else if (path_.empty() && !create()) {
    give_up(system_error(place).message);
  } else {
    const int descriptor = open(path_.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0 || !write_quietly(descriptor, line)) give_up(system_error(path_).message);
    if (descriptor >= 0) close(descriptor);
  }
}

}  // namespace gpushim::trace
