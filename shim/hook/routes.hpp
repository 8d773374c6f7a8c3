#pragma once

#include "api/call.hpp"

namespace gpushim::hook {

// From now on, calls of the binding's function from the object that holds `caller` go to `entry`.
void add_route(const void* caller, const api::Binding& binding, const void* entry);
bool has_many_routes(api::Function function);

// Makes every exported function find its real one again, for libraries have come or gone.
void forget_routes();

}  // namespace gpushim::hook
