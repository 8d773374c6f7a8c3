#include "simgpu/blas/handle.hpp"

#include <set>

#include "simgpu/blas/device.hpp"
#include "simgpu/blas/library.hpp"
#include "simgpu/blas/types.hpp"

namespace simgpu::blas {
namespace {

std::set<Handle*>& handles() {
  static auto& all = *new std::set<Handle*>;
  return all;
}

bool is_math_mode(int mode) {
  if (major() == 10) return mode == kDefaultMath || mode == kTensorOpMath;
  mode &= ~kFullPrecisionReduction;
  if (version() >= 130100) mode &= ~kEmulatedDoubleMath;
  return mode >= 0 && mode <= (version() >= 120900 ? kEmulatedSingleMath : kTf32Math);
}

template <typename T>
Status get(const char* name, Handle* handle, T Handle::* field, T* out) {
  return call(name, [&] {
    const T value = live(handle).*field;
    given(out) = value;
  });
}

template <typename T>
Status set(const char* name, Handle* handle, T Handle::* field, T value, bool valid = true) {
  return call(name, [&] {
    T& stored = live(handle).*field;
    demand(valid);
    stored = value;
  });
}

}  // namespace

Handle& live(Handle* handle) {
  demand(handles().contains(handle), kNotInitialized);
  return *handle;
}

extern "C" {

Status cublasCreate_v2(Handle** out) {
  return call(__func__, [&] {
    Handle*& handle = given(out);
    const int sm = current_sm();
    const CUdeviceptr workspace = allocate_workspace();
    handle = new Handle{sm, workspace};
    handles().insert(handle);
  });
}

Status cublasDestroy_v2(Handle* handle) {
  return call(__func__, [&] {
    free_workspace(live(handle).workspace);
    handles().erase(handle);
    delete handle;
  });
}

Status cublasGetVersion_v2(Handle* /*handle*/, int* out) {
  return call(__func__, [&] { given(out) = reported_version(); });
}

Status cublasGetProperty(int property, int* out) {
  return call(__func__, [&] { get_property(property, out); });
}

const char* cublasGetStatusName(Status status) { return status_name(status); }
const char* cublasGetStatusString(Status status) { return status_text(status); }

// No simulated product needs a workspace, so this only checks it.
Status cublasSetWorkspace_v2(Handle* handle, void* workspace, std::size_t /*size*/) {
  return call(__func__, [&] {
    live(handle);
    demand(is_aligned(workspace, 256));
  });
}

Status cublasSetStream_v2(Handle* handle, CUstream stream) {
  return set(__func__, handle, &Handle::stream, stream);
}
Status cublasGetStream_v2(Handle* handle, CUstream* out) {
  return get(__func__, handle, &Handle::stream, out);
}

Status cublasSetPointerMode_v2(Handle* handle, int mode) {
  return set(__func__, handle, &Handle::pointer_mode, mode, mode == 0 || mode == 1);
}
Status cublasGetPointerMode_v2(Handle* handle, int* out) {
  return get(__func__, handle, &Handle::pointer_mode, out);
}

Status cublasSetMathMode(Handle* handle, int mode) {
  return set(__func__, handle, &Handle::math_mode, mode, is_math_mode(mode));
}
Status cublasGetMathMode(Handle* handle, int* out) {
  return get(__func__, handle, &Handle::math_mode, out);
}

Status cublasSetAtomicsMode(Handle* handle, int mode) {
  return set(__func__, handle, &Handle::atomics_mode, mode, mode == 0 || mode == 1);
}
Status cublasGetAtomicsMode(Handle* handle, int* out) {
  return get(__func__, handle, &Handle::atomics_mode, out);
}

}  // extern "C"

}  // namespace simgpu::blas
