#include "hook/library_swap.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "api/index.hpp"
#include "base/shared_state.hpp"
#include "hook/bindings.hpp"
#include "hook/providers.hpp"
#include "hook/routes.hpp"
#include "plan/libraries.hpp"

namespace gpushim::hook {
namespace {

struct Copies {
  std::mutex mutex;
  std::vector<LibrarySwap> done;
  std::vector<const void*> claimed;
};

constinit std::atomic<bool> any_done{false};

// The API from before cuBLAS 4 has one hidden handle, and its functions are mostly not wrapped. So
// all of it stays where it is.
bool is_swapped_too(api::Function function) {
  constexpr auto kLegacy = std::to_array<std::string_view>(
      {"cublasInit", "cublasShutdown", "cublasGetError", "cublasSetKernelStream"});
  if (function.library() != api::Library::kCublas)
    return !plan::row_of(function.library()).serving.empty();
  return (function.returns_status() || function.parameters(0).empty()) &&
         std::ranges::count(kLegacy, function.name()) == 0;
}

void* counterpart(const LibrarySwap& swap, api::Function function) {
  const api::Library library = function.library();
  // What no header declares has not been compared. NCCL is replaced by the same release or a later.
  if (api::is_only_exchanged(library) && library != api::Library::kNccl &&
      !function.returns_status() && function.parameters(0).empty()) {
    return nullptr;
  }
  if (library != api::Library::kNvJitLink) return swap.to.symbols().find(function.name());
  return swap.to.symbols().find(std::string(function.plain_name()).c_str());
}

const LibrarySwap* swap_of(const Copies& copies, const void* address) {
  const auto found = std::ranges::find_if(
      copies.done, [&](const LibrarySwap& swap) { return swap.from.contains(address); });
  return found != copies.done.end() ? &*found : nullptr;
}

// The pointers that dlsym gave out lead through bindings, so those are changed in place.
void rebind_all(const LibrarySwap& swap) {
  for (api::Function function{}; function.id < api::index::kCount; ++function.id) {
    for (auto* binding = const_cast<api::Binding*>(first_binding(function)); binding != nullptr;
         binding = const_cast<api::Binding*>(binding->next)) {
      if (!swap.from.contains(binding->real) || !is_swapped_too(function)) continue;
      const void* real = counterpart(swap, function);
      const api::Binding* bound = bind(function, real);
      const api::Binding& model = bound != nullptr ? *bound : unwrapped(function, real);
      binding->handler.store(model.handler);
      binding->entry.store(model.entry);
      binding->real.store(real);
    }
  }
}

}  // namespace

std::optional<Error> swap_libraries(std::span<const LibrarySwap> swaps) {
  auto& copies = shared_state<Copies>();
  const std::lock_guard lock(copies.mutex);
  for (const LibrarySwap& swap : swaps) {
    if (std::ranges::any_of(copies.claimed, [&](auto at) { return swap.from.contains(at); }))
      return make_error("the program already has a handle from {}", swap.from.path());
  }
  any_done = true;
  for (const LibrarySwap& swap : swaps) {
    if (swap_of(copies, swap.from.extent().text().data()) != nullptr) continue;
    copies.done.push_back(swap);
    rebind_all(swap);
  }
  forget_routes();
  return std::nullopt;
}

bool is_claimed(const void* real) {
  const auto object = real::object_at(real);
  auto& copies = shared_state<Copies>();
  const std::lock_guard lock(copies.mutex);
  return object &&
         std::ranges::any_of(copies.claimed, [&](auto at) { return object->contains(at); });
}

bool claim(const void* real) {
  auto& copies = shared_state<Copies>();
  const std::lock_guard lock(copies.mutex);
  if (swap_of(copies, real) != nullptr) return false;
  if (std::ranges::count(copies.claimed, real) == 0) copies.claimed.push_back(real);
  return true;
}

void* serving(api::Function function, void* real, const void* caller) {
  if (!any_done || !is_swapped_too(function)) return real;
  if (plan::row_of(function.library()).stem == "libcublas" && is_cublas_itself(caller)) return real;
  auto& copies = shared_state<Copies>();
  const std::lock_guard lock(copies.mutex);
  // A library that took over may have been handed over in its turn, which is later in the list.
  for (const LibrarySwap& swap : copies.done) {
    if (swap.from.contains(real)) real = counterpart(swap, function);
  }
  return real;
}

void* wrap_serving(api::Function function, void* real, const void* caller) {
  // A binding that is made while another thread hands the library over may be missed by it.
  for (;;) {
    void* chosen = serving(function, real, caller);
    void* wrapped = wrap(function, chosen);
    if (serving(function, real, caller) != chosen) continue;
    // The loader has the name, so it is the call that must say that it cannot be served.
    return chosen == nullptr && real != nullptr ? exported_address(function) : wrapped;
  }
}

bool is_cublas_itself(const void* caller) {
  const auto library = library_of(caller);
  return library == api::Library::kCublas || library == api::Library::kCublasLt;
}

}  // namespace gpushim::hook
