#include "toolchain/standby.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <csignal>
#include <list>
#include <mutex>

#include "base/per_process.hpp"
#include "base/record_format.hpp"
#include "image/image.hpp"
#include "real/objects.hpp"
#include "toolchain/early_start.hpp"
#include "toolchain/processors.hpp"

namespace gpushim::toolchain {

struct StandbyReply {
  std::string error;  // why it was stopped
  Finished finished;
};

// After an upgrade the helper is another build than the shim that asks, so these fields are fixed.
static void fields(auto& visit, Is<StandbyRequest> auto& request) {
  auto& [command, input, patience_ms, longest_log] = request;
  visit(command, input, patience_ms, longest_log);
}

static void fields(auto& visit, Is<StandbyReply> auto& reply) {
  visit(reply.error, reply.finished.failure, reply.finished.log);
}

namespace {

using Deadline = std::chrono::steady_clock::time_point;

constexpr unsigned kMostOnStandby = 3;
constexpr int kMostStandbyFaults = 2;
// Less than a lease lasts.
constexpr std::chrono::seconds kLongestIdle(30);

Deadline after(std::chrono::milliseconds time) { return std::chrono::steady_clock::now() + time; }

bool is_ready(int socket, short event, Deadline deadline) {
  for (pollfd wanted{socket, event};;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - after({})).count();
    const int count =
        poll(&wanted, 1, static_cast<int>(std::clamp<std::int64_t>(left, 0, INT_MAX)));
    if (count >= 0 || errno != EINTR) return count > 0;
  }
}

// A message is its size and its bytes.
bool send_message(int socket, std::string_view message, Deadline deadline) {
  const std::string whole = write_record(message);
  for (std::string_view rest = whole; !rest.empty();) {
    if (!is_ready(socket, POLLOUT, deadline)) return false;
    const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent <= 0) return false;
    rest.remove_prefix(sent);
  }
  return true;
}

std::optional<std::string> receive_message(int socket, Deadline deadline) {
  const auto fill = [&](void* start, std::size_t size) {
    for (std::size_t done = 0; done < size;) {
      if (!is_ready(socket, POLLIN, deadline)) return false;
      const ssize_t got = recv(socket, static_cast<char*>(start) + done, size - done, MSG_DONTWAIT);
      if (got <= 0) return false;
      done += got;
    }
    return true;
  };
  std::uint64_t size = 0;
  if (!fill(&size, sizeof size) || size > image::kLargestImage) return std::nullopt;
  std::string message(size, '\0');
  return fill(message.data(), size) ? std::optional(std::move(message)) : std::nullopt;
}

unsigned spare_processors() { return std::min(usable_processors() - 1, kMostOnStandby); }

struct Standby {
  std::mutex mutex;
  std::vector<std::string> allowed;
  int faults = 0;
  // Between requests the program may close the socket, and open a file of its own by that number.
  int socket = -1;
  ino_t socket_node = 0;

  // Closed if the helper has gone.
  Descriptor take_socket() {
    struct stat status{};
    const int number = std::exchange(socket, -1);
    if (fstat(number, &status) != 0 || !S_ISSOCK(status.st_mode) || status.st_ino != socket_node)
      return {};
    Descriptor taken(number);
    return is_ready(number, POLLIN, after({})) ? Descriptor() : std::move(taken);
  }

  void keep(Descriptor open) {
    socket_node = open.status().value().st_ino;
    socket = open.release();
  }
};

constinit PerProcess<Standby> standby;

Descriptor start_helper() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  auto launcher = ours && theirs ? Subprocess::start(real::own_command(), *theirs) : Error{};
  return launcher && launcher->finish(std::chrono::seconds(5)) ? std::move(ours) : Descriptor();
}

void answer_requests() {
  const unsigned wanted = std::max(spare_processors(), 1U);
  std::vector<std::string> command;
  std::list<EarlyStart> started;
  const auto top_up = [&] {
    while (started.size() < wanted) {
      auto fresh = EarlyStart::of(command);
      if (!fresh) break;
      started.push_back(*std::move(fresh));
    }
  };
  while (const auto message = receive_message(STDIN_FILENO, after(kLongestIdle))) {
    StandbyRequest request;
    if (!read_record(*message, request)) return;
    if (std::exchange(command, request.command) != request.command) started.clear();
    started.remove_if([](EarlyStart& one) { return one.has_ended(); });
    top_up();
    if (started.empty()) return;
    EarlyStart oldest = std::move(started.front());
    started.pop_front();
    if (!oldest.give(request.input)) return;
    top_up();
    auto finished = oldest.process().finish(std::chrono::milliseconds(request.patience_ms), {},
                                            request.longest_log);
    const StandbyReply reply =
        finished ? StandbyReply{{}, *std::move(finished)} : StandbyReply{finished.error().message};
    if (!send_message(STDIN_FILENO, write_record(reply), after(kLongestIdle))) return;
  }
}

}  // namespace

std::optional<Result<Finished>> run_on_standby(
    const StandbyRequest& request, const std::function<bool(const Finished&)>& is_whole) {
  Standby& state = standby.get();
  const std::unique_lock lock(state.mutex, std::try_to_lock);
  if (!lock || state.allowed != request.command || state.faults >= kMostStandbyFaults)
    return std::nullopt;
  Descriptor socket = state.take_socket();
  if (!socket && spare_processors() == 0) return std::nullopt;
  if (!socket) socket = start_helper();
  const Deadline deadline = after(std::chrono::milliseconds(request.patience_ms) + kLongestIdle);
  const auto message = socket && send_message(*socket, write_record(request), deadline)
                           ? receive_message(*socket, deadline)
                           : std::nullopt;
  StandbyReply reply;
  if (!message || !read_record(*message, reply) ||
      (reply.error.empty() && !is_whole(reply.finished))) {
    ++state.faults;
    return std::nullopt;
  }
  state.faults = 0;
  state.keep(std::move(socket));
  if (!reply.error.empty()) return Error{reply.error};
  return std::move(reply.finished);
}

void allow_standby(const std::vector<std::string>& command) {
  Standby& state = standby.get();
  if (const std::unique_lock lock(state.mutex, std::try_to_lock); lock) state.allowed = command;
}

bool is_standby_helper() {
  struct stat input{};
  return fstat(STDIN_FILENO, &input) == 0 && S_ISSOCK(input.st_mode);
}

void serve_standby() {
  // Its parent ends at once, so a program that waits for all its children does not wait for this.
  if (fork() != 0) _exit(0);
  std::signal(SIGIO, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  try {
    answer_requests();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the shim does without it.
  }
  _exit(0);
}

}  // namespace gpushim::toolchain
