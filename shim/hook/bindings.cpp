#include "hook/bindings.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "api/index.hpp"
#include "hook/wrapper_choice.hpp"
#include "processor/layout.h"
#include "real/objects.hpp"

#pragma GCC visibility push(hidden)
extern "C" {
constinit std::array<gpushim::api::Binding, MOST_BINDINGS> gpushim_bindings{};
extern std::atomic<const gpushim::api::Binding*> gpushim_first_bindings[];
extern char gpushim_thunks[], gpushim_exports[], gpushim_wrappers[], gpushim_pass[],
    gpushim_intercept[];
}
#pragma GCC visibility pop

namespace gpushim::hook {
namespace {

constexpr std::array kStackClasses = {STACK_CLASSES};

constinit std::atomic<std::size_t> used{0};

api::Binding make_binding(api::Function function, const void* real) {
  // A later runtime or cuBLAS may add a parameter under the same name, as CUDA 12 and 13 did.
  // The other libraries' headers from before CUDA 12 have not been compared at all.
  const api::Library library = function.library();
  const int spare_words = library == api::Library::kDriver  ? 0
                          : api::is_only_exchanged(library) ? 4
                                                            : 1;
  const auto* stack_class = std::ranges::lower_bound(kStackClasses.begin(), kStackClasses.end() - 1,
                                                     function.stack_words() + spare_words);
  const char* wrapper = gpushim_wrappers + (stack_class - kStackClasses.begin()) * WRAPPER_SIZE;
  const WrapperChoice choice = choose_wrapper(function, real);
  const char* entry = gpushim_intercept;
  if (choice.wrapper == Wrapper::kPass) entry = gpushim_pass;
  if (choice.wrapper == Wrapper::kCheck) entry = wrapper + WRAPPER_CHECK;
  if (choice.wrapper == Wrapper::kHandleWhenWatching) entry = wrapper + WRAPPER_WATCHED;
  if (choice.wrapper == Wrapper::kLaunchOfFirst) entry = wrapper + WRAPPER_LAUNCH_OF_FIRST;
  if (choice.wrapper == Wrapper::kLaunchOfSecond) entry = wrapper + WRAPPER_LAUNCH_OF_SECOND;
  if (choice.wrapper == Wrapper::kHandleRefusedSizes) entry = wrapper + WRAPPER_GEMM;
  if (choice.wrapper == Wrapper::kHandlePlaceholder) entry = wrapper + WRAPPER_MATMUL;
  return {entry,          real,    static_cast<std::uint64_t>(*stack_class / 2 * 2 + 2),
          choice.handler, nullptr, function};
}

// The number of the `size`-byte cell of an array that starts exactly at `address`.
std::optional<std::size_t> cell_at(const void* address, const char* start, std::size_t size,
                                   std::size_t count) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
  if (offset % size != 0 || offset / size >= count) return std::nullopt;
  return offset / size;
}

bool is_data(const void* address) {
  const auto object = real::object_at(address);
  return object && (object->segment_at(address)->p_flags & PF_X) == 0;
}

}  // namespace

const api::Binding* bind(api::Function function, const void* real) {
  auto& first = gpushim_first_bindings[function.id];
  api::Binding* made = nullptr;
  for (const api::Binding* head = first.load(std::memory_order_acquire);;) {
    for (const api::Binding* binding = head; binding != nullptr; binding = binding->next) {
      if (binding->real == real) return binding;
    }
    if (made == nullptr) {
      const api::Binding fresh =
          make_binding(function, real);  // may throw, so it takes no cell yet
      const std::size_t index = used.fetch_add(1);
      if (index >= MOST_BINDINGS) return nullptr;
      made = &gpushim_bindings[index];
      *made = fresh;
    }
    made->next = head;
    api::note_published(made);
    if (first.compare_exchange_strong(head, made)) return made;
  }
}

const api::Binding* first_binding(api::Function function) {
  return gpushim_first_bindings[function.id];
}

bool only_forwards(const api::Binding& binding) { return binding.entry == gpushim_pass; }

void* wrap(api::Function function, void* real) {
  if (real == nullptr || binding_behind(real) != nullptr || is_data(real)) return real;
  const api::Binding* binding = bind(function, real);
  if (binding == nullptr) return real;
  // A pointer to a library that may yet be exchanged must be able to follow.
  if (only_forwards(*binding) && !may_be_exchanged(function, real)) return real;
  return gpushim_thunks + (binding - gpushim_bindings.data()) * THUNK_SIZE;
}

const api::Binding* binding_behind(const void* address) {
  const auto index = cell_at(address, gpushim_thunks, THUNK_SIZE, MOST_BINDINGS);
  return index ? &gpushim_bindings[*index] : nullptr;
}

void* exported_address(api::Function function) {
  return gpushim_exports + function.id * EXPORT_SIZE;
}

std::optional<api::Function> export_at(const void* address) {
  const auto index = cell_at(address, gpushim_exports, EXPORT_SIZE, api::index::kCount);
  if (!index) return std::nullopt;
  return api::Function{static_cast<int>(*index)};
}

const api::Binding& unwrapped(api::Function function, const void* real) {
  static thread_local api::Binding binding;
  binding = real != nullptr ? api::Binding{gpushim_pass, real} : make_binding(function, real);
  return binding;
}

}  // namespace gpushim::hook
