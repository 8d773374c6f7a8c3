#include "trace/events.hpp"

#include "base/text.hpp"
#include "plan/releases.hpp"
#include "trace/backtrace.hpp"
#include "trace/call_line.hpp"
#include "trace/json.hpp"
#include "trace/metrics.hpp"
#include "trace/process.hpp"
#include "trace/repeats.hpp"
#include "trace/settings.hpp"

namespace gpushim::trace {
namespace {

Json json_of(const Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

Json json_of(const std::vector<Argument>& arguments) {
  Json object = Json::object();
  for (const Argument& argument : arguments)
    object[std::string(argument.name)] = json_of(argument.value);
  return object;
}

Json json_of(const EarlierLaunch& launch) {
  Json object = {{"api", launch.function.name()}, {"handle", hex(launch.handle)}};
  if (!launch.kernel.empty()) {
    object["name"] = launch.kernel;
    object["demangled"] = demangle(launch.kernel);
  }
  object["repaired"] = launch.repaired;
  return object;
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
    if (const std::string id = module->in_memory ? "" : build_id_of(module->file); !id.empty())
      fields["module"]["build_id"] = id;
  }
  if (!subject.kernel.empty()) {
    fields["kernel"] = {{"name", subject.kernel}, {"demangled", demangle(subject.kernel)}};
  }
  if (subject.launch) add(fields["kernel"], *subject.launch);
  for (const auto& [role, file, release] : subject.libraries) {
    Json& library = fields["libraries"].emplace_back(Json{{"role", role}, {"file", file}});
    if (!release.empty()) library["release"] = release;
  }
}

template <typename Event>
std::string_view api_of(const Event& event) {
  return event.other_api.empty() ? event.function.name() : event.other_api;
}

void write_action(std::string_view event, const char* detail_name, const Action& action) {
  Json fields = {{"api", api_of(action)}};
  if (!action.method.empty()) fields["method"] = action.method;
  if (action.failure != 0) fields["failure"] = action.failure;
  add(fields, action.subject);
  fields["cause"] = action.cause;
  fields[detail_name] = action.detail;
  tally_action(event, action.method, action.cause);
  write_event(event, fields_of(fields));
  if (settings().log == Level::kDebug) {
    print_debug(
        cat(event, ' ', action.method, ' ', demangle(action.subject.kernel), ": ", action.detail));
  }
}

[[gnu::destructor]] void finish_at_exit() try {
  finish_trace();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program is exiting.
}

}  // namespace

EventId record_failure(const Failure& failure) {
  Json status = Json::parse(status_text(failure.function, failure.status));
  if (!failure.other_status.empty()) status["name"] = failure.other_status;
  if (failure.old_code) status["code"] = *failure.old_code;
  Json fields = {
      {"api", api_of(failure)}, {"status", status}, {"args", json_of(failure.arguments)}};
  add(fields, failure.subject);
  fields["cause"] = failure.diagnosis.cause;
  fields["message"] = failure.diagnosis.message;
  fields["advice"] = failure.diagnosis.advice;
  fields["expected"] = failure.expected;
  if (failure.inferred) fields["inferred"] = true;
  if (!failure.jit_log.empty()) fields["jit_log"] = failure.jit_log;
  if (failure.first) fields["first"] = {{"id", failure.first->id}, {"api", failure.first->api}};
  for (const EarlierLaunch& launch : failure.last_launches)
    fields["last_launches"].push_back(json_of(launch));
  // Last, so that it can be cut short.
  Json& frames = fields["backtrace"] = Json::array();
  for (const void* address : failure.backtrace) frames.push_back(frame_words(address));
  if (settings().log == Level::kDebug) {
    print_debug(cat(api_of(failure), text_of(fields["args"]), " = ", failure.status, ", ",
                    failure.diagnosis.cause));
  }
  if (failure.other_api.empty())
    note_cause(failure.function, failure.status, failure.diagnosis.cause);
  tally_failure(failure.diagnosis.cause, failure.expected);
  const Omission omission = omission_of(api_of(failure), text_of(status), failure.expected);
  return write_event("failure", fields_of(fields), &omission);
}

void record_repair(const Action& action) { write_action("repair", "detail", action); }
void record_refusal(const Action& action) { write_action("refusal", "reason", action); }

void record_call(const api::Call& call, int status, std::chrono::nanoseconds duration) {
  if (write_plain_call(call, status, duration)) return;
  write_event("call", fields_of({{"api", call.function().name()},
                                 {"status", Json::parse(status_text(call.function(), status))},
                                 {"args", json_of(decode_arguments(call))},
                                 {"duration_ns", duration.count()}}));
}

void finish_trace() {
  finish_log();
  finish_metrics();
}

}  // namespace gpushim::trace
