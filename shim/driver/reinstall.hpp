#pragma once

#include "driver/verdict.hpp"
#include "repair/packages.hpp"

// The part of the advice that needs the package's files. For the failure path only.
namespace gpushim::driver {

// Code that was made at run time does not come from the package that loaded it.
inline std::optional<plan::Package> package_to_reinstall(const Source& source) {
  return source.in_memory() ? std::nullopt : repair::package_to_reinstall(source.file());
}

// How to get a build of this code that needs no repair on the thread's GPU.
inline std::string native_build_advice(const Source& source) {
  const auto device = real::current_device();
  if (!device) return {};
  return plan::native_build_advice(source.file(), package_to_reinstall(source),
                                   machine_for(*device));
}

}  // namespace gpushim::driver
