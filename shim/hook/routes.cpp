#include "hook/routes.hpp"

#include <atomic>
#include <cerrno>
#include <exception>

#include "api/index.hpp"
#include "base/no_cancellation.hpp"
#include "base/own_stack.hpp"
#include "hook/bindings.hpp"
#include "hook/dispatch.hpp"
#include "hook/handover.hpp"
#include "hook/layout.h"
#include "hook/providers.hpp"
#include "hook/rebind.hpp"

namespace gpushim::hook {

// Calls of one exported function from one range of addresses go to one binding. Routes are read
// without a lock, so they are switched off and on but never freed.
struct Route {
  std::uintptr_t start;
  std::atomic<std::size_t> live_size;
  const api::Binding* binding;
  const void* entry;
  Route* next;
};

static_assert(offsetof(Route, live_size) == ROUTE_LIVE_SIZE &&
              offsetof(Route, binding) == ROUTE_BINDING && offsetof(Route, entry) == ROUTE_ENTRY &&
              offsetof(Route, next) == ROUTE_NEXT);

extern "C" [[gnu::visibility("hidden")]] std::atomic<Route*> gpushim_routes[];

namespace {

// Each call walks its function's routes, and Triton links a library to the driver for each kernel.
constexpr int kFewRoutes = 8;

constinit std::atomic<bool> any_route{false};

struct Range {
  std::uintptr_t start = 0;
  std::uintptr_t end = UINTPTR_MAX;
};

// The caller's object, or for code made at run time the gap between two objects.
Range range_around(const void* caller) {
  const auto address = reinterpret_cast<std::uintptr_t>(caller);
  Range range;
  real::with_objects([&](auto objects) {
    for (const real::Object& object : objects) {
      const auto start = reinterpret_cast<std::uintptr_t>(object.extent().text().data());
      for (const std::uintptr_t edge : {start, start + object.extent().size()}) {
        if (edge <= address) range.start = std::max(range.start, edge);
        if (edge > address) range.end = std::min(range.end, edge);
      }
    }
  });
  return range;
}

bool has_many_routes(api::Function function) {
  int count = 0;
  for (Route* route = gpushim_routes[function.id]; route != nullptr; route = route->next) ++count;
  return count >= kFewRoutes;
}

void add_route(Range range, const api::Binding& binding, const void* entry) {
  any_route = true;
  auto& head = gpushim_routes[binding.function.id];
  for (Route* route = head; route != nullptr; route = route->next) {
    if (route->start != range.start || route->binding != &binding || route->entry != entry)
      continue;
    route->live_size = range.end - range.start;
    return;
  }
  auto* route = new Route{range.start, range.end - range.start, &binding, entry, head};
  while (!head.compare_exchange_weak(route->next, route)) {
  }
}

// A call that went unwrapped could launch a kernel that must be refused, or tell the capability.
const api::Binding* binding_despite_fault(api::Function function, const void* real) try {
  const api::Library library = function.library();
  const bool guarded = library == api::Library::kDriver || library == api::Library::kRuntime;
  return guarded ? bind(function, real) : nullptr;
} catch (const std::exception&) {
  return nullptr;
}

const api::Binding* find_route(api::Function function, const void* caller) {
  const NoCancellation scope;
  const int saved_errno = errno;
  const void* real = nullptr;
  const api::Binding* binding = nullptr;
  try {
    // A library may be opened for its constructors alone, with no look-up to follow.
    if (is_doubled(function.library())) rebind_new_imports();
    void* linked = definition_for(caller, function.name());
    // Another thread may be handing the library over, and miss a binding that is made meanwhile.
    do {
      real = serving(function, linked, caller);
      binding = bind(function, real);
    } while (real != serving(function, linked, caller));
    // A missing library may be loaded yet.
    if (binding != nullptr && real != nullptr) {
      const bool inner = is_inner_call(caller, function);
      if (inner || !has_many_routes(function) || !bypass_export(caller, function, linked)) {
        add_route(range_around(caller), *binding,
                  inner || only_forwards(*binding) ? real : binding->entry);
      }
      if (inner) binding = nullptr;
    }
    if (real != nullptr && configures_launch(function)) step_aside(caller, function, real);
  } catch (const std::exception&) {
    if (real == nullptr) real = global_definition(function.name(), nullptr);
    if (binding == nullptr) binding = binding_despite_fault(function, real);
  }
  errno = saved_errno;
  return binding != nullptr ? binding : &unwrapped(function, real);
}

}  // namespace

void forget_routes() {
  if (!any_route) return;
  for (int id = 0; id < api::index::kCount; ++id) {
    for (Route* route = gpushim_routes[id]; route != nullptr; route = route->next)
      route->live_size = 0;
  }
}

extern "C" const api::Binding* gpushim_route(int id, const void* caller) {
  return with_stack_room([=] { return find_route({id}, caller); });
}

}  // namespace gpushim::hook
