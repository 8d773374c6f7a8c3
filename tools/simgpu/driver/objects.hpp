#pragma once

#include <cstdint>
#include <memory>
#include <set>

#include "simgpu/machine/status.hpp"

// What handles stand for. A handle is a number that is never used twice and never dereferenced,
// so a stale or foreign one is always recognised.
namespace simgpu {

struct Object {
  Object() = default;
  Object(const Object&) = delete;
  virtual ~Object() = default;

  template <typename Handle>
  void give(Handle* out) const {
    at(out) = static_cast<Handle>(handle);
  }

  void* handle = nullptr;
  Object* owner = nullptr;
  std::set<void*> owned;  // in order of creation
};

void adopt(std::unique_ptr<Object> object, Object* owner);
Object* find_object(const void* handle);
void destroy_owned(Object& object);
void destroy(Object& object);

// A new object, which lasts until it or its owner is destroyed.
template <typename T>
T& create(Object* owner = nullptr) {
  T* object = new T;
  adopt(std::unique_ptr<Object>(object), owner);
  return *object;
}

template <typename T>
T* find(const void* handle) {
  return dynamic_cast<T*>(find_object(handle));
}

template <typename T>
T& get(const void* handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) {
  T* object = find<T>(handle);
  if (object == nullptr) fail(otherwise);
  return *object;
}

}  // namespace simgpu
