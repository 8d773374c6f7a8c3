#include "simgpu/driver/stream.hpp"

#include <chrono>
#include <optional>

#include "simgpu/driver/entry.hpp"

namespace simgpu {
namespace {

using Clock = std::chrono::steady_clock;

struct Event : Object {
  unsigned flags = 0;
  std::optional<Clock::time_point> time;
  void* capture = nullptr;  // if it was last recorded in one
  std::vector<CUgraphNode> tips;
};

Stream& default_stream(bool legacy) {
  static auto& streams = *new std::map<std::pair<void*, std::thread::id>, void*>;
  Context& context = current_context();
  const std::thread::id thread = legacy ? std::thread::id() : std::this_thread::get_id();
  void*& handle = streams[{context.handle, thread}];
  if (auto* known = find<Stream>(handle)) return *known;
  auto& stream = create<Stream>(&context);
  stream.legacy = legacy;
  stream.thread = thread;
  handle = stream.handle;
  return stream;
}

void create_with_priority(CUstream* out, unsigned flags, int priority) {
  Context& context = current_context();
  require(out != nullptr && flags <= CU_STREAM_NON_BLOCKING);
  auto& stream = create<Stream>(&context);
  stream.flags = flags;
  stream.priority = std::max(kGreatestPriority, std::min(priority, 0));
  stream.give(out);
}

void create_stream(CUstream* out, unsigned flags) { create_with_priority(out, flags, 0); }
void destroy_stream(CUstream handle) { destroy(get<Stream>(handle)); }
void synchronize_stream(CUstream handle) { refuse_during_capture(stream_of(handle)); }
void get_flags(CUstream handle, unsigned* out) { at(out) = stream_of(handle).flags; }
void get_priority(CUstream handle, int* out) { at(out) = stream_of(handle).priority; }
void get_context(CUstream handle, CUcontext* out) { stream_of(handle).context().give(out); }
void get_device(CUstream handle, CUdevice* out) { at(out) = stream_of(handle).context().device; }

void get_context_v2(CUstream handle, CUcontext* out, void** green_context) {
  get_context(handle, out);
  offer(green_context, nullptr);
}

void get_id(CUstream handle, unsigned long long* out) {
  at(out) = reinterpret_cast<std::uintptr_t>(stream_of(handle).handle);
}

void launch_host_function(CUstream handle, CUhostFn function, void* data) {
  require(function != nullptr);
  submit(stream_of(handle), CUDA_HOST_NODE_PARAMS{function, data});
}

void add_callback(CUstream handle, CUstreamCallback callback, void* data, unsigned flags) {
  require(callback != nullptr && flags == 0);
  refuse_during_capture(stream_of(handle));
  auto body = [&] { callback(handle, CUDA_SUCCESS, data); };
  call_back([](void* closure) { (*static_cast<decltype(body)*>(closure))(); }, &body);
}

Event& event_of(CUevent handle) {
  auto& event = get<Event>(handle);
  healthy(static_cast<Context&>(*event.owner));
  return event;
}

void create_event(CUevent* out, unsigned flags) {
  Context& context = current_context();
  require(out != nullptr && flags < 2 * CU_EVENT_INTERPROCESS);
  auto& event = create<Event>(&context);
  event.flags = flags;
  event.give(out);
}

void destroy_event(CUevent handle) { destroy(get<Event>(handle)); }

void record_event(CUevent event_handle, CUstream stream_handle) {
  Event& event = event_of(event_handle);
  Stream& stream = stream_of(stream_handle);
  require(event.owner == stream.owner, CUDA_ERROR_INVALID_HANDLE);
  if (stream.legacy) refuse_implicit_join(stream.context());
  event.time = Clock::now();
  event.capture = stream.capture;
  event.tips = stream.tips;
}

// The flag "external" makes a node of what would otherwise only shape the capture.
void capture_event(CUstream handle, unsigned flags, Work work) {
  static_assert(int{CU_EVENT_RECORD_EXTERNAL} == int{CU_EVENT_WAIT_EXTERNAL});
  Stream& stream = stream_of(handle);
  require(flags == CU_EVENT_RECORD_EXTERNAL);
  require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  add_to_capture(stream, std::move(work));
}

void record_event_with_flags(CUevent event, CUstream stream, unsigned flags) {
  if (flags == 0) return record_event(event, stream);
  event_of(event);
  capture_event(stream, flags, EventRecord{event});
}

void wait_for_event(CUstream stream_handle, CUevent event_handle, unsigned flags) {
  const Event& event = event_of(event_handle);
  if (flags != 0) return capture_event(stream_handle, flags, EventWait{event_handle});
  Stream& stream = stream_of(stream_handle);
  if (event.capture != nullptr) return join_capture(stream, event.capture, event.tips);
  require(stream.capture == nullptr || !event.time, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
}

void synchronize_event(CUevent handle) {
  require(event_of(handle).capture == nullptr, CUDA_ERROR_CAPTURED_EVENT);
}

Clock::time_point time_of(CUevent handle) {
  synchronize_event(handle);
  const Event& event = event_of(handle);
  require(event.time && (event.flags & CU_EVENT_DISABLE_TIMING) == 0, CUDA_ERROR_INVALID_HANDLE);
  return *event.time;
}

void get_elapsed_time(float* out, CUevent start, CUevent end) {
  at(out) = std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
}

void synchronize_context_v2(CUcontext handle) {
  refuse_during_capture(healthy(handle != nullptr ? context_of(handle) : current_context()));
}

void synchronize_context() { synchronize_context_v2(nullptr); }

void get_priority_range(int* least, int* greatest) {
  current_context();
  offer(least, 0);
  offer(greatest, kGreatestPriority);
}

}  // namespace

Stream& stream_of(CUstream handle) {
  require_initialized();
  if (handle == nullptr) return default_stream(!per_thread_call());
  if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    return default_stream(handle == CU_STREAM_LEGACY);
  }
  auto& stream = get<Stream>(handle);
  healthy(stream.context());
  return stream;
}

void submit(Stream& stream, Work work) {
  if (stream.capture != nullptr) return add_to_capture(stream, std::move(work));
  if (stream.legacy) refuse_implicit_join(stream.context());
  perform(work);
}

void perform(const Work& work) {
  if (const auto* launch = std::get_if<KernelLaunch>(&work)) perform(*launch);
  if (const auto* copy = std::get_if<CUDA_MEMCPY3D>(&work)) perform(*copy);
  if (const auto* fill = std::get_if<CUDA_MEMSET_NODE_PARAMS>(&work)) perform(*fill);
  if (const auto* host = std::get_if<CUDA_HOST_NODE_PARAMS>(&work)) {
    call_back(host->fn, host->userData);
  }
  if (const auto* allocation = std::get_if<GraphAllocation>(&work)) perform(*allocation);
  if (const auto* freeing = std::get_if<GraphFree>(&work)) perform(*freeing);
  if (const auto* wait = std::get_if<EventWait>(&work)) check(wait->event);
  if (const auto* record = std::get_if<EventRecord>(&work)) {
    auto& event = valid<Event>(record->event);
    event.time = Clock::now();
    event.capture = nullptr;
  }
}

void check(CUevent event) { valid<Event>(event); }

SIMGPU_ENTRY(cuStreamCreate, 2000, create_stream);
SIMGPU_ENTRY(cuStreamCreateWithPriority, 5050, create_with_priority);
SIMGPU_ENTRY(cuStreamDestroy_v2, 4000, destroy_stream);
SIMGPU_ENTRIES(cuStreamSynchronize, _ptsz, 2000, synchronize_stream);
SIMGPU_ENTRIES(cuStreamQuery, _ptsz, 2000, synchronize_stream);
SIMGPU_ENTRIES(cuStreamGetFlags, _ptsz, 5050, get_flags);
SIMGPU_ENTRIES(cuStreamGetPriority, _ptsz, 5050, get_priority);
SIMGPU_ENTRIES(cuStreamGetCtx, _ptsz, 9020, get_context);
SIMGPU_ENTRIES(cuStreamGetCtx_v2, _ptsz, 12050, get_context_v2);
SIMGPU_ENTRIES(cuStreamGetDevice, _ptsz, 12080, get_device);
SIMGPU_ENTRIES(cuStreamGetId, _ptsz, 12000, get_id);
SIMGPU_ENTRIES(cuStreamWaitEvent, _ptsz, 3020, wait_for_event);
SIMGPU_ENTRIES(cuStreamAddCallback, _ptsz, 5000, add_callback);
SIMGPU_ENTRIES(cuLaunchHostFunc, _ptsz, 10000, launch_host_function);
SIMGPU_ENTRY(cuEventCreate, 2000, create_event);
SIMGPU_ENTRY(cuEventDestroy_v2, 4000, destroy_event);
SIMGPU_ENTRIES(cuEventRecord, _ptsz, 2000, record_event);
SIMGPU_ENTRIES(cuEventRecordWithFlags, _ptsz, 11010, record_event_with_flags);
SIMGPU_ENTRY(cuEventSynchronize, 2000, synchronize_event);
SIMGPU_ENTRY(cuEventQuery, 2000, synchronize_event);
SIMGPU_ENTRY(cuEventElapsedTime, 2000, get_elapsed_time);
SIMGPU_ENTRY(cuEventElapsedTime_v2, 12080, get_elapsed_time);

SIMGPU_ENTRY(cuCtxSynchronize, 2000, synchronize_context);
SIMGPU_ENTRY(cuCtxSynchronize_v2, 13000, synchronize_context_v2);
SIMGPU_ENTRY(cuCtxGetStreamPriorityRange, 5050, get_priority_range);

}  // namespace simgpu
