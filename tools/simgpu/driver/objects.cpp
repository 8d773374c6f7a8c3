#include "simgpu/driver/objects.hpp"

#include <unordered_map>

namespace simgpu {
namespace {

auto& objects() {
  static auto& all = *new std::unordered_map<const void*, std::unique_ptr<Object>>;
  return all;
}

}  // namespace

void adopt(std::unique_ptr<Object> object, Object* owner) {
  static std::uintptr_t last_handle = 0x51'0000'0000;
  last_handle += 16;
  void* const handle = reinterpret_cast<void*>(last_handle);
  object->handle = handle;
  object->owner = owner;
  if (owner != nullptr) owner->owned.insert(handle);
  objects()[handle] = std::move(object);
}

Object* find_object(const void* handle) {
  const auto found = objects().find(handle);
  return found == objects().end() ? nullptr : found->second.get();
}

void destroy_owned(Object& object) {
  while (!object.owned.empty()) destroy(*find_object(*object.owned.rbegin()));
}

void destroy(Object& object) {
  destroy_owned(object);
  if (object.owner != nullptr) object.owner->owned.erase(object.handle);
  // Taken out first, since its destructor may destroy others.
  const auto node = objects().extract(object.handle);
}

}  // namespace simgpu
