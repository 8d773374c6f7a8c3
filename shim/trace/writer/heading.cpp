#include "trace/writer/heading.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/fork.hpp"
#include "trace/writer/clock.hpp"

namespace gpushim::trace {
namespace {

// The text of this thread's last heading, which the next shares but for its microseconds.
struct LastHeading {
  pid_t process = 0;
  std::time_t second = -1;
  std::array<char, Heading::kLongest / 2> text{};
  std::size_t point = 0;
  std::size_t size = 0;
};

constinit thread_local LastHeading last_heading;

}  // namespace

Heading::Heading() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  LastHeading& last = last_heading;
  if (const pid_t process = process_id(); last.process != process || last.second != now.tv_sec) {
    char* const start = last.text.data();
    char* out = put(put(start, R"(,"time":")"), utc_text(now.tv_sec));
    last.point = out - start;
    out = put(put(out, R"(.000000Z","pid":)"), process);
    out = put(put(out, R"(,"thread":)"), syscall(SYS_gettid));
    last.size = put(out, ",") - start;
    last.process = process;
    last.second = now.tv_sec;
  }
  after_id_ = last.text;
  size_ = last.size;
  put(&after_id_[last.point], 1'000'000 + now.tv_nsec / 1000);
  after_id_[last.point] = '.';  // over the 1 that kept the leading zeros
}

char* Heading::put_at(char* out, std::string_view event, std::uint64_t id) const {
  out = put(put(out, R"({"schema":1,"event":")"), event);
  return put(put(put(out, R"(","id":)"), id), {after_id_.data(), size_});
}

}  // namespace gpushim::trace
