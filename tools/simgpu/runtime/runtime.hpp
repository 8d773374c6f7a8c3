#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <iterator>
#include <new>

// A small CUDA runtime on the public driver API. It depends on nothing else in this project,
// because programs link it as one archive.
namespace simgpu::runtime {

// Thrown to end a runtime call with an error.
struct Failure {
  cudaError_t status;
};

inline void require(bool condition, cudaError_t status = cudaErrorInvalidValue) {
  if (!condition) throw Failure{status};
}

template <typename T>
T& at(T* pointer) {
  if (pointer == nullptr) throw Failure{cudaErrorInvalidValue};
  return *pointer;
}

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

struct ThreadState {
  cudaError_t last_error = cudaSuccess;
  int device = 0;
  bool per_thread_stream = false;  // during a call
};
ThreadState& this_thread();

// Null if the driver lacks the function. Fails if there is no usable driver.
void* look_up(const char* name, int version, cuuint64_t flags);

template <typename Pointer>
class DriverFunction;

// Both variants of one driver function. A call that fails throws.
template <typename... Args>
class DriverFunction<CUresult (*)(Args...)> {
 public:
  DriverFunction(const char* name, int version)
      : legacy_(look_up(name, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM)),
        per_thread_(look_up(name, std::max(version, 7000),
                            CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)) {}

  // The two APIs number their errors alike.
  cudaError_t attempt(Args... args) const {
    void* const address = this_thread().per_thread_stream ? per_thread_ : legacy_;
    if (address == nullptr) return cudaErrorCallRequiresNewerDriver;
    return static_cast<cudaError_t>(reinterpret_cast<CUresult (*)(Args...)>(address)(args...));
  }

  void operator()(Args... args) const {
    const cudaError_t status = attempt(args...);
    require(status == cudaSuccess, status);
  }

 private:
  void* legacy_;
  void* per_thread_;
};

// `Name` is a lambda, so that each use has an instance of its own.
template <typename Pointer, int version, typename Name>
const DriverFunction<Pointer>& driver_function(Name name) {
  static const DriverFunction<Pointer> function(name(), version);
  return function;
}

void initialize();
CUcontext primary_context(int device);
// Makes the primary context of this thread's device current, unless another context is.
CUcontext activate();
CUdevice current_device();

// Loads every registered module if the driver's mode is eager. Errors wait for the module's use.
void load_if_eager();
// Forgets what was loaded in a context that has been reset.
void forget_context(CUcontext context);

// What a call needs before its body runs.
enum class Needs { kNothing, kDriver, kContext };

template <typename Body>
cudaError_t api(Needs needs, bool per_thread_stream, Body body) {
  ThreadState& thread = this_thread();
  thread.per_thread_stream = per_thread_stream;
  try {
    if (needs == Needs::kDriver) initialize();
    if (needs == Needs::kContext) activate();
    body();
    return cudaSuccess;
  } catch (const Failure& failure) {
    return thread.last_error = failure.status;
  } catch (const std::bad_alloc&) {
    return thread.last_error = cudaErrorMemoryAllocation;
  }
}

template <typename Body>
cudaError_t with_context(Body body) {
  return api(Needs::kContext, false, body);
}

template <typename Body>
cudaError_t with_driver(Body body) {
  return api(Needs::kDriver, false, body);
}

}  // namespace simgpu::runtime

// The driver function with this base name and ABI version, looked up at first use.
#define DRIVER(name, version) \
  ::simgpu::runtime::driver_function<PFN_##name##_v##version, version>([] { return #name; })

// A runtime function and its per-thread-stream twin, which both do `action` in a context.
#define SIMGPU_TWINS(name, suffix, parameters, action)                      \
  extern "C" cudaError_t name parameters {                                  \
    return api(::simgpu::runtime::Needs::kContext, false, [&] { action; }); \
  }                                                                         \
  extern "C" cudaError_t name##suffix parameters {                          \
    return api(::simgpu::runtime::Needs::kContext, true, [&] { action; });  \
  }                                                                         \
  static_assert(true)
