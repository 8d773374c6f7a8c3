#pragma once

#include "plan/kernel_plan.hpp"

// Points a program's wrappers at other fat binaries. Each of those has a variable by which the shim
// knows the module that the runtime has made of it.
namespace gpushim::modules {

struct Replacement {
  const image::Wrapper* wrapper = nullptr;
  image::Wrapper original;
  std::string fatbin;
  bool placeholder = false;  // it has nothing else in it, and a repaired module must serve
  plan::KernelPlans kernel_plans;
};

// `entry` is PTX.
std::optional<Error> replace_code(const image::Wrapper* wrapper, image::Entry entry,
                                  plan::KernelPlans kernel_plans);
std::optional<Error> replace_with_placeholder(const image::Wrapper* wrapper, plan::Target target);

bool any_code_replaced();
// Null for a module that was made from anything else. A replacement is never freed.
const Replacement* replacement_in(void* module);
// The wrapper as the program's file has it.
const void* original_of(const void* wrapper);

}  // namespace gpushim::modules
