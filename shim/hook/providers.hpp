#pragma once

#include <span>

#include "api/functions.hpp"
#include "real/objects.hpp"

// Which definition of a name the loader would have chosen, were the shim not there.
namespace gpushim::hook {

// The first definition after the shim's in the global scope. It calls dlsym, and so sets dlerror.
void* global_definition(const char* name, const char* version);

// The first definition in `caller` or what it is linked to, breadth first.
void* linked_definition(std::span<const real::Object> objects, const real::Object& caller,
                        const char* name, const char* version);

// Whether a library that comes in several files is asking one of them for its own function, as
// cuDNN does, and the driver on WSL 2. The program's call has been seen already.
bool is_inner_call(const void* caller, api::Function function);

// Where a reference to `name` in the object that holds `caller` leads. Null if nothing defines it.
void* definition_for(const void* caller, const char* name);

}  // namespace gpushim::hook
