#include "hook/rebind.hpp"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <exception>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "hook/bindings.hpp"
#include "hook/handover.hpp"
#include "hook/providers.hpp"
#include "real/loader.hpp"

#include "base/page.hpp"

namespace gpushim::hook {
namespace {

constinit std::atomic<std::uint64_t> generation_seen{0};

// A bit for each api::Library that is loaded more than once.
unsigned doubled_libraries() {
  unsigned seen = 0;
  unsigned doubled = 0;
  real::each_object([&](const real::Object& object) {
    const auto library = api::library_in_file(object.loader_name);
    // A part of a library, such as libcudnn_ops, is no second copy of it.
    const std::string_view name = file_name(object.loader_name);
    if (name.starts_with("libcudnn_") || name.starts_with("libnvrtc-builtins")) return;
    const unsigned bit = library ? 1U << static_cast<unsigned>(*library) : 0;
    doubled |= seen & bit;
    seen |= bit;
  });
  return doubled;
}

bool is_sealed(const real::Object& object, std::uintptr_t address) {
  for (const Elf64_Phdr& segment : object.segments) {
    const std::uintptr_t start = object.base + segment.p_vaddr;
    if (segment.p_type != PT_GNU_RELRO) continue;
    return address >= (start & -kPage) && address < ((start + segment.p_memsz) & -kPage);
  }
  return false;
}

void store(const real::Object& object, void** slot, void* value) {
  const auto address = reinterpret_cast<std::uintptr_t>(slot);
  void* page = reinterpret_cast<void*>(address & -kPage);
  // The loader's lock keeps a second thread from sealing the page in between.
  real::with_objects([&](auto) {
    const bool sealed = is_sealed(object, address);
    if (sealed && mprotect(page, kPage, PROT_READ | PROT_WRITE) != 0) return;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (sealed) mprotect(page, kPage, PROT_READ);
  });
}

void rebind(const real::Object& object, unsigned doubled) {
  for (const auto& [name, slot] : object.symbols().imports()) {
    const auto function = api::find_function(name);
    if (!function || (doubled >> static_cast<unsigned>(function->library()) & 1) == 0) continue;
    if (function->library() == api::Library::kCudnn && is_inner_call(slot, *function)) continue;
    // With no wrapper, this one would keep its library when the handles that it takes change
    // theirs.
    if (std::string_view(name) == "cublasSetEnvironmentMode") continue;
    void* exported = exported_address(*function);
    const bool not_yet_bound = object.contains(*slot);
    if (*slot != exported &&
        !(not_yet_bound && real::glibc_loader().dlsym(RTLD_DEFAULT, name) == exported)) {
      continue;
    }
    if (void* real = definition_for(slot, name))
      store(object, slot, wrap_serving(*function, real, slot));
  }
}

}  // namespace

void step_aside(const void* caller, api::Function function, const void* real) {
  const auto object = real::object_at(caller);
  void* linked = nullptr;
  // Only a library that the caller is linked to is sure to stay loaded for as long as it does.
  if (object)
    real::with_objects([&](auto objects) {
      linked = linked_definition(objects, *object, function.name(), nullptr);
    });
  if (linked != real) return;
  for (const auto& import : object->symbols().imports()) {
    if (*import.slot == exported_address(function)) store(*object, import.slot, linked);
  }
}

void rebind_if_libraries_are_doubled() noexcept try {
  const std::uint64_t generation = real::loader_generation();
  if (generation_seen.load() == generation) return;
  if (const unsigned doubled = doubled_libraries()) {
    std::vector<std::pair<std::string, real::Object>> loaded;
    real::with_objects([&](auto objects) {
      for (const real::Object& object : objects) loaded.emplace_back(object.loader_name, object);
    });
    for (const auto& [name, object] : loaded) {
      // This waits for another thread to finish loading the object, and keeps it loaded.
      void* handle = real::glibc_loader().dlopen(name.empty() ? nullptr : name.c_str(),
                                                 RTLD_LAZY | RTLD_NOLOAD);
      if (handle == nullptr) continue;
      if (const auto current = real::object_at(object.segments.data())) rebind(*current, doubled);
      real::glibc_loader().dlclose(handle);
    }
  }
  generation_seen = generation;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): routes still serve direct calls.
}

[[gnu::constructor]] static void rebind_at_start() { rebind_if_libraries_are_doubled(); }

}  // namespace gpushim::hook
