#include "hook/providers.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "real/loader.hpp"

namespace gpushim::hook {
namespace {

using Objects = std::span<const real::Object>;

Objects::iterator holder_of(Objects objects, const void* address) {
  return std::ranges::find_if(objects,
                              [&](const auto& object) { return object.contains(address); });
}

// What stands before the shim has had its turn, or has passed the call on.
std::vector<void*> later_definitions(Objects objects, const char* name, const char* version) {
  std::vector<void*> found;
  for (auto object = std::ranges::find_if(objects, &real::Object::is_shim);
       ++object < objects.end();) {
    if (void* address = object->symbols().find(name, version)) found.push_back(address);
  }
  return found;
}

bool is_named(const real::Object& object, std::string_view needed) {
  return object.symbols().soname() == needed || file_name(object.loader_name) == file_name(needed);
}

Objects::iterator library_named(Objects objects, std::string_view needed) {
  return std::ranges::find_if(objects, [&](auto& object) { return is_named(object, needed); });
}

// A library is loaded after those that brought it in.
const real::Object& opened_with(Objects objects, Objects::iterator object) {
  const auto names_it = [&](std::string_view needed) {
    return is_named(*object, needed) && library_named(objects, needed) == object;
  };
  for (auto earlier = object; earlier != objects.begin();) {
    if (std::ranges::any_of((--earlier)->symbols().needed(), names_it)) object = earlier;
  }
  return *object;
}

}  // namespace

void* global_definition(const char* name, const char* version) {
  const real::Loader& loader = real::glibc_loader();
  // Not a tail call: the loader must see the shim as the caller.
  void* volatile found =
      version != nullptr ? loader.dlvsym(RTLD_NEXT, name, version) : loader.dlsym(RTLD_NEXT, name);
  return found;
}

void* linked_definition(Objects objects, const real::Object& caller, const char* name,
                        const char* version) {
  std::vector<const real::Object*> queue = {&caller};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const real::Symbols symbols = queue[next]->symbols();
    void* address = queue[next]->is_shim() ? nullptr : symbols.find(name, version);
    if (address != nullptr) return address;
    for (const std::string_view needed : symbols.needed()) {
      const auto library = library_named(objects, needed);
      if (library != objects.end() && std::ranges::count(queue, &*library) == 0) {
        queue.push_back(&*library);
      }
    }
  }
  return nullptr;
}

void* local_definition(const void* caller, const char* name, const char* version) {
  void* found = nullptr;
  real::with_objects([&](Objects objects) {
    const auto object = holder_of(objects, caller);
    if (object != objects.end() && !later_definitions(objects, name, version).empty())
      found = linked_definition(objects, opened_with(objects, object), name, version);
  });
  return found;
}

void* visible_definition(const void* caller, const char* name, const char* version) {
  void* found = global_definition(name, version);
  if (found != nullptr || caller == nullptr) return found;
  found = local_definition(caller, name, version);
  if (found != nullptr) dlerror();
  return found;
}

bool is_inner_call(const void* caller, api::Function function) {
  if (function.library() == api::Library::kCudnn) return library_of(caller) == function.library();
  return function.library() == api::Library::kCublasLt &&
         library_of(caller) == api::Library::kCublas;
}

bool is_inner_look_up(const void* caller, api::Function function) {
  return library_of(caller) == api::Library::kDriver || is_inner_call(caller, function);
}

std::optional<api::Library> library_of(const void* address) {
  const auto object = real::object_at(address);
  return object ? api::library_in_file(object->loader_name) : std::nullopt;
}

void* definition_for(const void* caller, const char* name) {
  std::vector<void*> candidates;
  std::string version;
  real::with_objects([&](Objects objects) {
    candidates = later_definitions(objects, name, nullptr);
    const auto object = holder_of(objects, caller);
    if (candidates.size() < 2 || object == objects.end()) return;
    if (const char* wanted = object->symbols().wanted_version(name)) {
      version = wanted;
      candidates = later_definitions(objects, name, wanted);
    }
  });
  if (candidates.size() < 2) return candidates.empty() ? nullptr : candidates.front();

  // dlvsym does not find a definition without a version, such as another shim's; the loader does.
  const char* wanted = version.empty() ? nullptr : version.c_str();
  void* global = global_definition(name, nullptr);
  if (wanted != nullptr && std::ranges::count(candidates, global) == 0) {
    global = global_definition(name, wanted);
  }
  dlerror();

  void* chosen = global != nullptr ? global : candidates.front();
  void* local = local_definition(caller, name, wanted);
  if (std::ranges::count(candidates, local) == 0) return chosen;
  real::with_objects([&](Objects objects) {
    // A library that joined the global scope later came too late for this caller.
    if (global == nullptr || holder_of(objects, global) >
                                 std::max(holder_of(objects, caller), holder_of(objects, local))) {
      chosen = local;
    }
  });
  return chosen;
}

}  // namespace gpushim::hook
