#include "trace/heading.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/fork.hpp"
#include "trace/clock.hpp"

namespace gpushim::trace {
namespace {

struct Ids {
  pid_t process = 0;
  long thread = 0;
};

constinit thread_local Ids ids;

}  // namespace

std::string_view Heading::of(std::string_view event, std::uint64_t id) {
  if (const pid_t process = process_id(); ids.process != process)
    ids = {process, syscall(SYS_gettid)};
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  if (now.tv_sec != second_) second_text_ = utc_text(now.tv_sec);
  second_ = now.tv_sec;

  char* out = put(put(text_.data(), R"({"schema":1,"event":")"), event);
  out = put(put(out, R"(","id":)"), id);
  char* point = put(put(out, R"(,"time":")"), second_text_);
  out = put(point, 1'000'000 + now.tv_nsec / 1000);
  *point = '.';  // over the 1 that kept the leading zeros
  out = put(put(out, R"(Z","pid":)"), ids.process);
  out = put(put(out, R"(,"thread":)"), ids.thread);
  return {text_.data(), put(out, ",")};
}

}  // namespace gpushim::trace
