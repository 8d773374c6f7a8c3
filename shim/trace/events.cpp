#include "trace/events.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <tuple>

#include "base/per_process.hpp"
#include "base/release.hpp"
#include "plan/releases.hpp"
#include "real/objects.hpp"
#include "trace/backtrace.hpp"
#include "trace/file.hpp"
#include "trace/settings.hpp"

namespace gpushim::trace {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;
constexpr std::uint64_t kMostRepeats = 1000;
constexpr std::uint64_t kMostExpectedRepeats = 10;

struct Tally {
  std::uint64_t recorded = 0;
  std::uint64_t omitted = 0;
  bool expected = false;
};

struct Log {
  std::mutex mutex;
  TraceFile file;
  EventId last_id = 0;
  std::map<std::tuple<int, int, const void*>, Tally> tallies;  // by function, status and caller
};

constinit PerProcess<Log> log;

std::string utc_time() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&now.tv_sec, &parts));
  return cat(text.data(), '.', std::to_string(1000000 + now.tv_nsec / 1000).substr(1), 'Z');
}

void write_line(Log& state, std::string_view event, const Json& fields) {
  Json line = {{"schema", kSchema},  {"event", event},  {"id", ++state.last_id},
               {"time", utc_time()}, {"pid", getpid()}, {"thread", syscall(SYS_gettid)}};
  line.update(fields);
  state.file.append(line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n');
}

// Not the command line, which may hold secrets.
Json process_fields() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const plan::Mode mode = settings().repair;
  Json fields = {{"program", real::program_path()},
                 {"host", host.data()},
                 {"parent", getppid()},
                 {"gpushim", release()},
                 {"repair", mode == plan::Mode::kOff   ? "off"
                            : mode == plan::Mode::kAll ? "all"
                                                       : "safe"}};
  if (const char* run = secure_getenv("GPUSHIM_RUN")) fields["run"] = run;
  if (const auto path = real::driver_path()) fields["driver_file"] = *path;
  return fields;
}

EventId write(std::string_view event, const Json& fields) {
  Log& state = log.get();
  // Asked before the lock is taken, as a thread inside the loader may be waiting for that lock.
  const Json process =
      __atomic_load_n(&state.last_id, __ATOMIC_RELAXED) == 0 ? process_fields() : Json();
  const std::lock_guard lock(state.mutex);
  if (state.last_id == 0) write_line(state, "process", process);
  write_line(state, event, fields);
  return state.last_id;
}

Json json_of(const Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json json_of(const std::vector<Argument>& arguments) {
  Json object = Json::object();
  for (const Argument& argument : arguments)
    object[std::string(argument.name)] = json_of(argument.value);
  return object;
}

// A status that the shim infers at a driver call may be the runtime's.
Json status_json(api::Function function, int status) {
  std::string_view name = api::status_name(function.library(), status);
  if (name.empty() && function.library() == api::Library::kDriver) {
    name = api::status_name(api::Library::kRuntime, status);
  }
  return {{"code", status}, {"name", name.empty() ? "unknown" : name}};
}

Json json_of(const image::Image& image) {
  Json object = {{"kind", image::kind_name(image.kind)}, {"sm", image.arch.sm}};
  if (image.arch.lock != Arch::Lock::kNone) object["target"] = image.arch.text();
  if (image.kind == image::Kind::kPtx) object["ptx_version"] = image.ptx_version.text();
  if (image.compression != image::Compression::kNone) {
    object["compression"] = image.compression == image::Compression::kZstd ? "zstd" : "lz4";
  }
  return object;
}

void add(Json& fields, const Launch& launch) {
  fields["grid"] = launch.grid;
  fields["block"] = launch.block;
  fields["shared_bytes"] = launch.shared_bytes;
  if (!launch.parameters) return;
  Json& parameters = fields["params"] = Json::array();
  for (const Parameter& one : *launch.parameters) {
    parameters.push_back({{"type", one.type}, {"size", one.size}, {"value", json_of(one.value)}});
  }
}

void add(Json& fields, const Subject& subject) {
  if (const auto& device = subject.device) {
    fields["device"] = {{"name", device->name}, {"sm", device->sm}, {"ordinal", device->ordinal}};
  }
  if (const auto& driver = subject.driver) {
    fields["driver"] = {{"version", driver->text()}, {"max_ptx", plan::max_ptx(*driver).text()}};
  }
  if (const auto& module = subject.module) {
    Json images = Json::array();
    for (const image::Image& image : module->images) images.push_back(json_of(image));
    fields["module"] = {
        {"file", module->file}, {"in_memory", module->in_memory}, {"images", images}};
  }
  if (!subject.kernel.empty()) {
    fields["kernel"] = {{"name", subject.kernel}, {"demangled", demangle(subject.kernel)}};
  }
  if (subject.launch) add(fields["kernel"], *subject.launch);
}

void write_action(std::string_view event, const char* detail_name, const Action& action) {
  Json fields = {{"api", action.function.name()}};
  if (!action.method.empty()) fields["method"] = action.method;
  if (action.failure != 0) fields["failure"] = action.failure;
  add(fields, action.subject);
  fields["cause"] = action.cause;
  fields[detail_name] = action.detail;
  write(event, fields);
  if (settings().log == Level::kDebug) {
    print({cat(event, ' ', action.method, ' ', demangle(action.subject.kernel), ": ",
               action.detail)});
  }
}

[[gnu::destructor]] void write_summary() try {
  Log* state = log.peek();
  if (state == nullptr) return;
  const std::lock_guard lock(state->mutex);
  Json omitted = Json::array();
  for (const auto& [key, tally] : state->tallies) {
    if (tally.omitted == 0) continue;
    const api::Function function{std::get<0>(key)};
    omitted.push_back({{"api", function.name()},
                       {"status", status_json(function, std::get<1>(key))},
                       {"expected", tally.expected},
                       {"count", tally.omitted}});
  }
  if (!omitted.empty()) write_line(*state, "summary", {{"omitted", omitted}});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program is exiting.
}

}  // namespace

EventId record_failure(const Failure& failure) {
  Json fields = {{"api", failure.function.name()},
                 {"status", status_json(failure.function, failure.status)},
                 {"args", json_of(failure.arguments)}};
  add(fields, failure.subject);
  fields["cause"] = failure.diagnosis.cause;
  fields["message"] = failure.diagnosis.message;
  fields["advice"] = failure.diagnosis.advice;
  fields["expected"] = failure.expected;
  if (failure.inferred) fields["inferred"] = true;
  if (!failure.jit_log.empty()) fields["jit_log"] = failure.jit_log;
  if (failure.first) fields["first"] = {{"id", failure.first->id}, {"api", failure.first->api}};
  Json& frames = fields["backtrace"] = Json::array();
  for (const void* address : failure.backtrace) frames.push_back(frame_words(address));
  if (settings().log == Level::kDebug) {
    print({cat(failure.function.name(),
               fields["args"].dump(-1, ' ', false, Json::error_handler_t::replace), " = ",
               failure.status, ", ", failure.diagnosis.cause)});
  }
  return write("failure", fields);
}

void record_repair(const Action& action) { write_action("repair", "detail", action); }
void record_refusal(const Action& action) { write_action("refusal", "reason", action); }

void record_call(const api::Call& call, int status, std::chrono::nanoseconds duration) {
  write("call", {{"api", call.function().name()},
                 {"status", status_json(call.function(), status)},
                 {"args", json_of(decode_arguments(call))},
                 {"duration_ns", duration.count()}});
}

bool worth_recording(const api::Call& call, int status, bool expected) {
  Log& state = log.get();
  const std::lock_guard lock(state.mutex);
  Tally& tally = state.tallies[{call.function().id, status, call.caller()}];
  tally.expected = expected;
  const bool room = tally.recorded < (expected ? kMostExpectedRepeats : kMostRepeats);
  ++(room ? tally.recorded : tally.omitted);
  return room;
}

}  // namespace gpushim::trace
