#include "simgpu/driver/context.hpp"

#include <array>

#include "simgpu/driver/entry.hpp"

namespace simgpu {
namespace {

// A fixed array, because a thread's destructors run before the program's last driver calls.
struct ContextStack {
  void* top() const { return size == 0 ? nullptr : handles[size - 1]; }
  void push(void* handle) {
    if (size == handles.size()) not_simulated("A context stack this deep");
    handles[size++] = handle;
  }

  std::array<void*, 64> handles{};
  std::size_t size = 0;
};

thread_local ContextStack stack;

// Unlike current_context(), this works after a kernel's fault.
Context& given_or_current(CUcontext handle) {
  return context_of(handle != nullptr ? handle : static_cast<CUcontext>(stack.top()));
}

Context& primary_context(CUdevice device) {
  static auto& primaries = *new std::map<CUdevice, Context*>;
  gpu_of(device);
  Context*& context = primaries[device];
  if (context == nullptr) {
    context = &create<Context>();
    context->device = device;
    context->primary = true;
    context->active = false;
  }
  return *context;
}

void retain_primary(CUcontext* out, CUdevice device) {
  Context& context = primary_context(device);
  context.give(out);
  ++context.references;
  context.active = true;
}

void reset_primary(CUdevice device) {
  Context& context = primary_context(device);
  destroy_owned(context);
  context.sticky_error = CUDA_SUCCESS;
  context.peers.clear();
  context.active = false;
  context.id = Context::new_id();
}

void release_primary(CUdevice device) {
  Context& context = primary_context(device);
  require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--context.references == 0) reset_primary(device);
}

void set_primary_flags(CUdevice device, unsigned flags) { primary_context(device).flags = flags; }

void get_primary_state(CUdevice device, unsigned* flags, int* active) {
  at(flags) = primary_context(device).flags;
  at(active) = primary_context(device).active ? 1 : 0;
}

void create_context(CUcontext* out, unsigned flags, CUdevice device) {
  gpu_of(device);
  require(out != nullptr);
  auto& context = create<Context>();
  context.device = device;
  context.flags = flags;
  context.give(out);
  stack.push(context.handle);
}

void create_context_v3(CUcontext* out, void*, int affinities, unsigned flags, CUdevice device) {
  if (affinities != 0) not_simulated("Execution affinity");
  create_context(out, flags, device);
}

// CUctxCreateParams, which the headers have from 12.5.
struct CreateParameters {
  void* affinities;
  int affinity_count;
  void* graphics;
};

void create_context_v4(CUcontext* out, const CreateParameters* extra, unsigned flags,
                       CUdevice device) {
  if (extra != nullptr && extra->graphics != nullptr) not_simulated("CUDA in graphics");
  create_context_v3(out, nullptr, extra != nullptr ? extra->affinity_count : 0, flags, device);
}

void destroy_context(CUcontext handle) {
  Context& context = context_of(handle);
  require(!context.primary, CUDA_ERROR_INVALID_CONTEXT);
  if (stack.top() == handle) --stack.size;
  destroy(context);
}

void push_current(CUcontext handle) { stack.push(context_of(handle).handle); }

void pop_current(CUcontext* out) {
  require_initialized();
  require(stack.size > 0, CUDA_ERROR_INVALID_CONTEXT);
  offer(out, static_cast<CUcontext>(stack.top()));
  --stack.size;
}

void set_current(CUcontext handle) {
  require_initialized();
  if (handle != nullptr) context_of(handle);
  if (stack.size > 0) --stack.size;
  if (handle != nullptr) stack.push(handle);
}

void get_current(CUcontext* out) {
  require_initialized();
  at(out) = static_cast<CUcontext>(stack.top());
}

void get_device_v2(CUdevice* out, CUcontext handle) { at(out) = given_or_current(handle).device; }
void get_device(CUdevice* out) { get_device_v2(out, nullptr); }
void get_flags(unsigned* out) { at(out) = current_context().flags; }

void get_id(CUcontext handle, unsigned long long* out) { at(out) = given_or_current(handle).id; }

void get_api_version(CUcontext handle, unsigned* out) {
  given_or_current(handle);
  at(out) = 3020;
}

std::size_t& limit_of(CUlimit limit) {
  auto& limits = current_context().limits;
  require(limits.contains(limit), CUDA_ERROR_UNSUPPORTED_LIMIT);
  return limits[limit];
}

void get_limit(std::size_t* out, CUlimit limit) { at(out) = limit_of(limit); }
void set_limit(CUlimit limit, std::size_t value) { limit_of(limit) = value; }
void get_cache_config(CUfunc_cache* out) { at(out) = current_context().cache_config; }
void set_cache_config(CUfunc_cache config) { current_context().cache_config = config; }

// As with a real driver when no profiler is attached.
void switch_profiler() { current_context(); }

void enable_peer_access(CUcontext peer, unsigned flags) {
  Context& context = current_context();
  require(flags == 0);
  require(context_of(peer).device != context.device, CUDA_ERROR_INVALID_DEVICE);
  require(&context_of(peer).gpu() == &context.gpu(), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  require(context.peers.insert(peer).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

void disable_peer_access(CUcontext peer) {
  require(current_context().peers.erase(peer) == 1, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
}

}  // namespace

Context& context_of(CUcontext handle) {
  require_initialized();
  return get<Context>(handle, CUDA_ERROR_INVALID_CONTEXT);
}

const Gpu& Context::gpu() const { return gpu_of(device); }

Context* find_current_context() {
  auto* context = find<Context>(stack.top());
  return context != nullptr && context->active ? context : nullptr;
}

Context& current_context() {
  require_initialized();
  require(stack.size > 0, CUDA_ERROR_INVALID_CONTEXT);
  return healthy(get<Context>(stack.top(), CUDA_ERROR_CONTEXT_IS_DESTROYED));
}

Context& healthy(Context& context) {
  require(context.active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  require(context.sticky_error == CUDA_SUCCESS, context.sticky_error);
  return context;
}

SIMGPU_ENTRY(cuDevicePrimaryCtxRetain, 7000, retain_primary);
SIMGPU_ENTRY(cuDevicePrimaryCtxRelease, 7000, release_primary);
SIMGPU_ENTRY(cuDevicePrimaryCtxRelease_v2, 11000, release_primary);
SIMGPU_ENTRY(cuDevicePrimaryCtxReset, 7000, reset_primary);
SIMGPU_ENTRY(cuDevicePrimaryCtxReset_v2, 11000, reset_primary);
SIMGPU_ENTRY(cuDevicePrimaryCtxSetFlags, 7000, set_primary_flags);
SIMGPU_ENTRY(cuDevicePrimaryCtxSetFlags_v2, 11000, set_primary_flags);
SIMGPU_ENTRY(cuDevicePrimaryCtxGetState, 7000, get_primary_state);
SIMGPU_ENTRY(cuCtxCreate_v2, 3020, create_context);
SIMGPU_ENTRY(cuCtxCreate_v3, 11040, create_context_v3);
SIMGPU_ENTRY(cuCtxCreate_v4, 12050, create_context_v4);
SIMGPU_ENTRY(cuCtxDestroy_v2, 4000, destroy_context);
SIMGPU_ENTRY(cuCtxDetach, 2000, destroy_context);
SIMGPU_ENTRY(cuCtxPushCurrent_v2, 4000, push_current);
SIMGPU_ENTRY(cuCtxPopCurrent_v2, 4000, pop_current);
SIMGPU_ENTRY(cuCtxSetCurrent, 4000, set_current);
SIMGPU_ENTRY(cuCtxGetCurrent, 4000, get_current);
SIMGPU_ENTRY(cuCtxGetDevice, 2000, get_device);
SIMGPU_ENTRY(cuCtxGetDevice_v2, 13000, get_device_v2);
SIMGPU_ENTRY(cuCtxGetFlags, 7000, get_flags);
SIMGPU_ENTRY(cuCtxGetId, 12000, get_id);
SIMGPU_ENTRY(cuCtxGetApiVersion, 3020, get_api_version);
SIMGPU_ENTRY(cuCtxGetLimit, 3010, get_limit);
SIMGPU_ENTRY(cuCtxSetLimit, 3010, set_limit);
SIMGPU_ENTRY(cuCtxGetCacheConfig, 3020, get_cache_config);
SIMGPU_ENTRY(cuCtxSetCacheConfig, 3020, set_cache_config);
SIMGPU_ENTRY(cuProfilerStart, 4000, switch_profiler);
SIMGPU_ENTRY(cuProfilerStop, 4000, switch_profiler);
SIMGPU_ENTRY(cuCtxEnablePeerAccess, 4000, enable_peer_access);
SIMGPU_ENTRY(cuCtxDisablePeerAccess, 4000, disable_peer_access);

}  // namespace simgpu
