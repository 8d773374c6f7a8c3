#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "modules/compilations.hpp"
#include "plan/module_plan.hpp"

namespace gpushim::modules {

// The device code that a program gave to the driver, kept so that it can be explained or repaired
// later. Code in a loaded file is only pointed to; code that the program may free is copied.
class Source {
 public:
  // `image` is what cuModuleLoadData takes, and need not be a valid pointer.
  static Source from_pointer(const void* image, const void* caller);
  static Source from_bytes(const void* data, std::size_t size, const void* caller);
  static Source from_file(const char* path, const void* caller);

  const std::string& file() const { return file_; }
  // The file with the code that launches it: the one that registered it, or else that loaded it.
  const std::string& host_file() const { return host_file_; }
  bool is_in_loaded_file() const { return in_object_ != nullptr; }
  bool in_memory() const { return in_memory_; }
  // It belongs to one of NVIDIA's libraries.
  bool is_nvidia_library() const { return is_nvidia_library_; }

  // Empty if they were not kept. They may run on past the image, and are for its load alone.
  Bytes bytes() const { return main_; }
  // Unset if the bytes were not kept. The views are valid while this lives.
  std::optional<Result<plan::Code>> code() const;
  // Gives up a large copy that will not be needed for a repair.
  void shed();

 private:
  void made_by(const void* caller);
  Bytes keep(Bytes bytes);
  Bytes capture(const void* address);

  std::string file_;
  std::string host_file_;
  bool in_memory_ = false;
  bool is_nvidia_library_ = false;
  bool kept_ = true;
  const void* in_object_ = nullptr;
  std::optional<Error> error_;
  Bytes main_;
  std::vector<Bytes> objects_;
  std::vector<std::shared_ptr<const std::string>> copies_;
  std::shared_ptr<const Compiled> compiled_;
};

// The file that made a call, itself or through a shared runtime.
std::string file_behind(const void* caller);

// Whether the code at this address is one of NVIDIA's libraries at its own work. The runtime is
// not: it loads the program's code.
bool is_nvidia_caller(const void* address);

}  // namespace gpushim::modules
