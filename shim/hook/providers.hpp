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

// The same from the library whose dlopen brought `caller` in, which is where the loader looks after
// the global scope. Null also if no object holds `caller`.
void* local_definition(const void* caller, const char* name, const char* version);

// Both in turn, as for an import or RTLD_DEFAULT. With no `caller`, the first alone.
void* visible_definition(const void* caller, const char* name, const char* version);

// Whether a library that comes in several files is calling one of them, as cuDNN does, and cuBLAS
// with cuBLASLt. The program's call has been seen already, and what fails inside may be a trial.
bool is_inner_call(const void* caller, api::Function function);

// The same for a look-up, which the driver on WSL 2 makes too.
bool is_inner_look_up(const void* caller, api::Function function);

// Which of the wrapped libraries holds `address`.
std::optional<api::Library> library_of(const void* address);

// Where a reference to `name` in the object that holds `caller` leads. Null if nothing defines it.
void* definition_for(const void* caller, const char* name);

}  // namespace gpushim::hook
