#pragma once

#include "api/call.hpp"
#include "real/objects.hpp"

namespace gpushim::calls {

// Calls another function of the library that `call` went to. False if it fails, or is not there.
template <typename... Arguments>
bool call_in_same_library(const api::Call& call, const char* name, Arguments... arguments) {
  const auto library = real::object_at(call.binding().real);
  void* symbol = library ? library->symbols().find(name) : nullptr;
  return symbol != nullptr && reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...) == 0;
}

}  // namespace gpushim::calls
