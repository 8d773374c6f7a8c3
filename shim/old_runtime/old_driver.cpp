#include "old_runtime/old_driver.hpp"

#include <algorithm>
#include <utility>

#include "base/find_in.hpp"
#include "base/no_cancellation.hpp"
#include "base/own_stack.hpp"
#include "explain/failure.hpp"
#include "image/runtime_version.hpp"
#include "libraries/machine.hpp"
#include "libraries/packages.hpp"
#include "old_runtime/start.hpp"
#include "plan/statuses.hpp"
#include "real/objects.hpp"
#include "trace/backtrace.hpp"

namespace gpushim::old_runtime {
namespace {

struct Asked {
  const void* caller = nullptr;
  int version = 0;
};

thread_local constinit Asked newest_asked;

void report(api::Function function, const real::Object& caller, int runtime_major) {
  trace::Failure failure{.function = function,
                         .status = plan::kInsufficientDriver,
                         .inferred = true,
                         .backtrace = trace::backtrace()};
  failure.python_frames = trace::python::frames();
  failure.subject.driver = real::driver_version();
  failure.diagnosis = plan::explain_old_driver(caller.path(), runtime_major, failure.subject.driver,
                                               libraries::package_to_reinstall(caller.path()),
                                               libraries::first_gpu());
  explain::report_unrepaired(failure, trace::record_failure(failure));
}

// None of a shared runtime, which reports its own failure.
std::vector<std::string_view> constant_data_of(const real::Object& object) {
  std::vector<std::string_view> data;
  if (api::library_in_file(object.loader_name) == api::Library::kRuntime) return data;
  for (const Elf64_Phdr& segment : object.segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & (PF_R | PF_W)) == PF_R)
      data.emplace_back(reinterpret_cast<const char*>(object.base + segment.p_vaddr),
                        segment.p_filesz);
  }
  return data;
}

}  // namespace

// Every runtime has the names of its errors.
bool has_static_runtime(const real::Object& object) {
  return std::ranges::any_of(constant_data_of(object), [](std::string_view data) {
    return find_in(data, "CUDA driver version is insufficient") != data.npos;
  });
}

void note_version_asked(const void* caller, int cuda_version) {
  if (Version::from_cuda(cuda_version).major >= 12) note_new_runtime(caller);
  if (cuda_version > newest_asked.version) newest_asked = {caller, cuda_version};
}

// The runtimes from CUDA 12 start by looking for this function, which came with that release.
void note_missing_export(const void* caller, api::Function function) {
  if (function.plain_name() != "cuGetProcAddress_v2") return;
  real::driver_version();  // while the driver is still loaded
  const auto object = real::object_at(caller);
  if (object && has_static_runtime(*object)) report(function, *object, 0);
}

void note_driver_started() { newest_asked = {}; }

// The runtime of CUDA 13.2 asks for the driver's version first, and then only for functions that it
// has. It shows that it has given up by closing the driver without having started it.
void note_library_closed(const void* caller) noexcept try {
  const auto object = newest_asked.caller != nullptr ? real::object_at(caller) : std::nullopt;
  if (!object || !object->contains(newest_asked.caller)) return;
  newest_asked = {};
  const NoCancellation scope;
  with_stack_room([&] {
    const auto driver = real::driver_version();
    for (const std::string_view data : constant_data_of(*object)) {
      if (const int major = image::runtime_in(data); driver && major > driver->major)
        return report(*api::find_function("cuDriverGetVersion"), *object, major);
    }
  });
} catch (const std::exception&) {
  trace::note_lost_failure();
}

std::uint64_t driver_get_version(api::Call& call) {
  const int status = call.invoke();
  note_runtime_may_start(call.caller());
  const Asked asked = std::exchange(newest_asked, {});
  const int major = Version::from_cuda(asked.version).major;
  const auto version = major != 0 ? real::driver_version() : std::nullopt;
  if (version && major > version->major) {
    const auto object = real::object_at(call.caller());
    if (object && object->contains(asked.caller) && has_static_runtime(*object))
      report(call.function(), *object, major);
  }
  return explain::checked(call, status);
}

}  // namespace gpushim::old_runtime
