#include "old_runtime/start.hpp"

#include <utility>

#include "base/files.hpp"
#include "explain/failure.hpp"
#include "image/host_file.hpp"
#include "modules/registration.hpp"
#include "old_runtime/fat_binaries.hpp"
#include "plan/origin.hpp"
#include "real/objects.hpp"

namespace gpushim::old_runtime {
namespace {

// An address in each of the latest few: a runtime looks its functions up just before it starts.
constinit std::array<std::atomic<const void*>, 64> new_runtimes{};
constinit std::atomic<std::size_t> new_runtimes_seen{0};
thread_local constinit const void* may_start = nullptr;

bool is_new_runtime(const real::Object& object) {
  return std::ranges::any_of(new_runtimes,
                             [&](const auto& caller) { return object.contains(caller.load()); });
}

// A static runtime serves the file that it is in. Section headers are not loaded, so they come from
// the file, which may have been replaced since.
std::vector<const image::Wrapper*> wrappers_stored_in(const real::Object& object) {
  const auto file = map_file(object.path());
  const auto elf = file ? image::read_elf(file->bytes) : file.error();
  const image::Section* stored = elf ? elf->section(".nvFatBinSegment") : nullptr;
  const image::Section* code = elf ? image::fatbin_section(*elf) : nullptr;
  if (stored == nullptr || code == nullptr) return {};
  const auto* first = reinterpret_cast<const image::Wrapper*>(object.base + stored->address);
  const std::size_t size =
      std::min(stored->content.size(), object.segment_from(first).value_or(Bytes()).size());
  std::vector<const image::Wrapper*> wrappers;
  for (const image::Wrapper& wrapper : std::span(first, size / sizeof(image::Wrapper))) {
    // The wrappers of -rdc objects point to another section, and are never loaded themselves.
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(wrapper.fatbin) - object.base - code->address;
    if (wrapper.magic == image::Wrapper::kMagic && offset < code->content.size())
      wrappers.push_back(&wrapper);
  }
  return wrappers;
}

void start_runtime(const api::Call& call, const real::Object& object) {
  if (api::library_in_file(object.loader_name) == api::Library::kRuntime) {
    repair_old_code(call, modules::start_shared_runtime(object), Runtime::kShared);
  } else if (!plan::is_nvidia_library(object.loader_name)) {
    repair_old_code(call, wrappers_stored_in(object), Runtime::kStatic);
  }
}

}  // namespace

void note_new_runtime(const void* caller) {
  if (const auto object = real::object_at(caller); object && !is_new_runtime(*object))
    new_runtimes[new_runtimes_seen++ % new_runtimes.size()] = caller;
}

void note_runtime_may_start(const void* caller) { may_start = caller; }

std::uint64_t get_export_table(api::Call& call) {
  const void* starting = std::exchange(may_start, nullptr);
  const auto object = starting != nullptr ? real::object_at(call.caller()) : std::nullopt;
  if (object && object->contains(starting) && !is_new_runtime(*object))
    start_runtime(call, *object);
  return explain::checked(call, call.invoke());
}

std::uint64_t judge_and_register(api::Call& call) {
  const auto* wrapper = call.get<const image::Wrapper*>(0);
  if (modules::goes_to_started_old_runtime(call))
    repair_old_code(call, {&wrapper, 1}, Runtime::kShared);
  return modules::register_fat_binary(call);
}

}  // namespace gpushim::old_runtime
