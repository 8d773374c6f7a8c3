#include "trace/events.hpp"

#include <cxxabi.h>

#include "base/text.hpp"
#include "plan/releases.hpp"
#include "trace/backtrace.hpp"
#include "trace/call_line.hpp"
#include "trace/json.hpp"
#include "trace/metrics.hpp"
#include "trace/old_numbers.hpp"
#include "trace/process.hpp"
#include "trace/repeats.hpp"
#include "trace/settings.hpp"

namespace gpushim::trace {
namespace {

Json value_json(const Value& value) {
  const auto convert = []<typename T>(const T& held) {
    if constexpr (std::same_as<T, std::vector<std::uint64_t>>) {
      return Json::array(held);
    } else {
      return Json(held);
    }
  };
  return std::visit(convert, value);
}

Json arguments_json(const std::vector<Argument>& arguments) {
  Json object = Json::object();
  for (const Argument& argument : arguments) object.add(argument.name, value_json(argument.value));
  return object;
}

void add_names(Json& object, const std::string& kernel) {
  if (kernel.empty()) return;
  object.add("name", kernel);
  object.add("demangled", demangle(kernel));
}

Json earlier_launch_json(const EarlierLaunch& launch) {
  Json object = Json::object({{"api", launch.function.name()}, {"handle", hex(launch.handle)}});
  add_names(object, launch.kernel);
  object.add("repaired", launch.repaired);
  return object;
}

Json image_json(const image::Image& image) {
  Json object = Json::object({{"kind", image::kind_name(image.kind)}, {"sm", image.arch.sm}});
  if (image.arch.lock != Arch::Lock::kNone) object.add("target", image.arch.text());
  if (image.kind == image::Kind::kPtx) object.add("ptx_version", image.ptx_version.text());
  if (image.compression != image::Compression::kNone)
    object.add("compression", image.compression == image::Compression::kZstd ? "zstd" : "lz4");
  return object;
}

Json module_json(const Module& module) {
  Json object = Json::object({{"file", module.file},
                              {"in_memory", module.in_memory},
                              {"images", Json::array(module.images, image_json)}});
  if (const std::string id = module.in_memory ? "" : build_id_of(module.file); !id.empty())
    object.add("build_id", id);
  return object;
}

Json parameter_json(const Parameter& one) {
  return Json::object({{"type", one.type}, {"size", one.size}, {"value", value_json(one.value)}});
}

Json kernel_json(const std::string& kernel, const std::optional<Launch>& launch) {
  Json object = Json::object();
  add_names(object, kernel);
  if (!launch) return object;
  object.add("grid", Json::array(launch->grid));
  object.add("block", Json::array(launch->block));
  object.add("shared_bytes", launch->shared_bytes);
  if (launch->parameters) object.add("params", Json::array(*launch->parameters, parameter_json));
  return object;
}

Json library_json(const Library& library) {
  Json object = Json::object({{"role", library.role}, {"file", library.file}});
  if (!library.release.empty()) object.add("release", library.release);
  return object;
}

void add(Json& fields, const Subject& subject) {
  if (const auto& device = subject.device) {
    fields.add(
        "device",
        Json::object({{"name", device->name}, {"sm", device->sm}, {"ordinal", device->ordinal}}));
  }
  if (const auto& driver = subject.driver) {
    fields.add("driver", Json::object({{"version", driver->text()},
                                       {"max_ptx", plan::max_ptx(*driver).text()}}));
  }
  if (subject.module) fields.add("module", module_json(*subject.module));
  if (!subject.kernel.empty() || subject.launch)
    fields.add("kernel", kernel_json(subject.kernel, subject.launch));
  if (!subject.libraries.empty())
    fields.add("libraries", Json::array(subject.libraries, library_json));
}

template <typename Event>
std::string_view api_of(const Event& event) {
  return event.other_api.empty() ? event.function.name() : event.other_api;
}

void write_action(std::string_view event, const char* detail_name, const Action& action) {
  Json fields = Json::object({{"api", api_of(action)}});
  if (!action.method.empty()) fields.add("method", action.method);
  if (action.failure != 0) fields.add("failure", action.failure);
  add(fields, action.subject);
  fields.add("cause", action.cause);
  fields.add(detail_name, action.detail);
  tally_action(event, action.method, action.cause);
  if (event == "repair") {
    write_repair(fields.fields(), action.failure);
  } else {
    if (const auto frames = python::frames(); !frames.empty())
      fields.add("python", Json::array(frames));
    write_event(event, fields.fields());
  }
  if (settings().log == Level::kDebug) {
    print_debug(fmt::format("{} {} {}: {}", event, action.method, demangle(action.subject.kernel),
                            action.detail));
  }
}

void finish_at_exit(void* /*unused*/) try {
  finish_trace();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the program is exiting.
}

// Other libraries' destructors run after this one, and may fail to free a million buffers, which
// must not be saved one by one. An exit handler that belongs to no library runs after them all.
[[gnu::destructor]] void finish_after_destructors() {
  if (abi::__cxa_atexit(finish_at_exit, nullptr, nullptr) != 0) finish_at_exit(nullptr);
}

}  // namespace

EventId record_failure(const Failure& failure) {
  const Json status =
      status_json(failure.old_code.value_or(failure.status),
                  failure.other_status.empty() ? status_name(failure.function, failure.status)
                                               : failure.other_status);
  const Json arguments = arguments_json(failure.arguments);
  Json fields = Json::object({{"api", api_of(failure)}, {"status", status}, {"args", arguments}});
  add(fields, failure.subject);
  fields.add("cause", failure.diagnosis.cause);
  fields.add("message", failure.diagnosis.message);
  fields.add("advice", failure.diagnosis.advice);
  fields.add("expected", failure.expected);
  if (failure.inferred) fields.add("inferred", true);
  if (!failure.jit_log.empty()) fields.add("jit_log", failure.jit_log);
  if (const auto& first = failure.first)
    fields.add("first", Json::object({{"id", first->id}, {"api", first->api}}));
  if (!failure.last_launches.empty())
    fields.add("last_launches", Json::array(failure.last_launches, earlier_launch_json));
  if (!failure.python_frames.empty()) fields.add("python", Json::array(failure.python_frames));
  // Last, so that it can be cut short.
  fields.add("backtrace", Json::array(frame_words(failure.backtrace)));
  if (settings().log == Level::kDebug) {
    print_debug(fmt::format("{}{} = {}, {}", api_of(failure), arguments.text(), failure.status,
                            failure.diagnosis.cause));
  }
  if (failure.other_api.empty())
    note_cause(failure.function, failure.status, failure.diagnosis.cause);
  tally_failure(failure.diagnosis.cause, failure.expected);
  const Omission omission = omission_of(api_of(failure), status.text(), failure.expected);
  return write_failure(fields.fields(), omission);
}

void record_repair(const Action& action) { write_action("repair", "detail", action); }
void record_refusal(const Action& action) { write_action("refusal", "reason", action); }

void record_call(const api::Call& call, int status, std::chrono::nanoseconds duration) {
  if (write_plain_call(call, status, duration)) return;
  const std::string_view name = status_name(call.function(), in_todays_numbers(call, status));
  const Json fields = Json::object({{"api", call.function().name()},
                                    {"status", status_json(status, name)},
                                    {"args", arguments_json(decode_arguments(call))},
                                    {"duration_ns", duration.count()}});
  write_call(fields.fields());
}

void finish_trace() {
  finish_log();
  finish_metrics();
}

void show_old_number(const api::Call& call, Failure& failure) {
  const int before = in_programs_numbers(call, failure.status);
  if (before == failure.status) return;
  failure.old_code = before;
  const std::string today = fmt::format("({})", failure.status);
  std::string& message = failure.diagnosis.message;
  if (const std::size_t at = message.find(today); at != std::string::npos)
    message.replace(at, today.size(), fmt::format("({})", before));
}

}  // namespace gpushim::trace
