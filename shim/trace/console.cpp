#include "trace/console.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <mutex>
#include <unordered_set>

#include "base/per_process.hpp"
#include "base/text.hpp"
#include "trace/output.hpp"

namespace gpushim::trace {
namespace {

constexpr std::size_t kMostMessages = 200;
constexpr std::size_t kLongestLine = 600;

// spdlog's own sinks go through stdio, whose buffer and lock belong to the program.
class StandardErrorSink : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t text;
    formatter_->format(message, text);
    write_quietly(STDERR_FILENO, {text.data(), text.size()});
  }
  void flush_() override {}
};

struct Console {
  std::mutex mutex;
  std::unordered_set<std::string> printed;
  spdlog::logger logger{"gpushim", std::make_shared<StandardErrorSink>()};

  Console() { logger.set_pattern("%n: %v"); }
};

constinit PerProcess<Console> console;

}  // namespace

void print(const std::vector<std::string>& lines) {
  std::vector<std::string> shown;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    shown.push_back(printable(line.substr(0, kLongestLine)) +
                    (line.size() > kLongestLine ? "..." : ""));
  }
  console.get().logger.log(spdlog::level::warn, spdlog::string_view_t(join(shown, "\n         ")));
}

void print_once(const std::string& key, const std::vector<std::string>& lines) {
  Console& state = console.get();
  const std::lock_guard lock(state.mutex);
  if (state.printed.size() > kMostMessages || !state.printed.insert(key).second) return;
  print(state.printed.size() > kMostMessages
            ? std::vector<std::string>{"further messages go to the trace alone."}
            : lines);
}

}  // namespace gpushim::trace
