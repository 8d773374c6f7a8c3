#pragma once

#include "simgpu/driver/code.hpp"

namespace simgpu {

using Attributes = std::map<CUfunction_attribute, int>;

// Belongs to a context, and owns its functions.
struct Module : Object {
  Context& context() const { return static_cast<Context&>(*owner); }
  // Fails with the error that the module's library has put off.
  Code& code() const;

  std::unique_ptr<Code> loaded;
  CUresult error = CUDA_SUCCESS;
  void* library = nullptr;
  std::map<std::string, void*> functions;
};

struct Function : Object {
  Module& module() const { return static_cast<Module&>(*owner); }
  const KernelFacts& facts() const;

  std::string name;
  Attributes attributes;  // those that the program has set
};

Function& function_named(Module& module, const std::string& name);
void get_global(const Module& module, CUdeviceptr* address, std::size_t* size, const char* name);

// A CUfunction, or a CUkernel's function in `context`.
Function& function_of(const void* handle, Context& context);
// The same in the current context.
Function& function_of(const void* handle);
const std::string& kernel_name(const void* handle);

// The names in a library's image, for a module whose error has not surfaced yet.
bool library_may_have(const void* library, const std::string& kernel);
// What cuKernelSetAttribute has set for the function's kernel on its device.
Attributes kernel_attributes(const Function& function);

int attribute_of(const KernelFacts& facts, const Gpu& gpu, const Attributes& set,
                 CUfunction_attribute attribute);
int attribute_of(const Function& function, CUfunction_attribute attribute);
void check_attribute(const KernelFacts& facts, const Gpu& gpu, CUfunction_attribute attribute,
                     int value);
void get_parameter(const KernelFacts& facts, std::size_t index, std::size_t* offset,
                   std::size_t* size);
int resident_blocks(const Function& function, int threads, std::size_t dynamic_shared_bytes);

}  // namespace simgpu
