#include "driver/lookups.hpp"

#include "driver/failure.hpp"
#include "driver/mend.hpp"
#include "real/memory.hpp"
#include "trace/settings.hpp"

namespace gpushim::driver {
namespace {

// A module or library in use by one call, with its unit locked.
struct Access {
  std::shared_ptr<const Known> known;  // null for a handle that the shim did not see made
  std::unique_lock<std::recursive_mutex> lock;
  void* handle = nullptr;
  bool as_module = true;
  StandIn* stand_in = nullptr;
  int status = 0;  // what the program gets if there is no stand-in; already recorded

  bool roams() const {
    return !as_module && known->unit->health == Unit::Health::kTroubledOnSomeGpus;
  }
};

// The first use of a library on a GPU is the time to judge it. The real call still goes first.
void open_library(api::Call& call, Access& access) {
  Unit& unit = *access.known->unit;
  const bool fine = health_of_library(unit) == Unit::Health::kFine && unit.sides.empty();
  auto device = fine ? std::nullopt : real::current_device();
  const bool first_use = !device || !unit.sides.contains(device->sm);
  const Side* side = first_use ? nullptr : &unit.sides[device->sm];
  if (first_use || (!side->stand_in && side->refused_with == 0)) access.status = call.invoke();
  if (access.status != 0 && !device) device = real::current_device();
  if (first_use && device) side = side_of_library(call, unit, *device, access.status);

  if (side != nullptr && side->stand_in) {
    access.stand_in = side->stand_in.get();
  } else if (side != nullptr && side->refused_with != 0) {
    access.status = first_use ? side->refused_with : checked(call, side->refused_with);
  } else {
    checked(call, access.status);
  }
}

// Makes the real call unless a stand-in is known to serve.
Access open(api::Call& call, int slot) {
  Access access{.handle = call.get<void*>(slot)};
  access.known = registry().find(access.handle);
  if (!access.known || !access.known->kernel.empty()) {
    return {.status = checked(call, call.invoke())};
  }
  Unit& unit = *access.known->unit;
  access.lock = std::unique_lock(unit.mutex);
  access.as_module = !unit.loader.library || access.handle != unit.handle;
  access.stand_in = access.known->stand_in;
  if (!access.as_module) {
    open_library(call, access);
  } else if (access.stand_in == nullptr) {
    access.status = checked(call, call.invoke());
  }
  return access;
}

void remember(const Access& access, void* handle, const std::string& name) {
  Known known{access.known->unit, access.stand_in, name, {}, access.roams()};
  if (access.stand_in != nullptr) {
    if (const Treatment* treatment = access.stand_in->treatment(name)) known.treatment = *treatment;
  } else if (const auto linked = known.unit->linked.find(name);
             linked != known.unit->linked.end()) {
    known.treatment = linked->second;
  }
  if (known.roaming || known.treatment.serialised || !known.treatment.refusal.empty())
    watch_launches();
  if (known.roaming || known.treatment.original_sm != 0) any_kernel_treated = true;
  if (!known.treatment.emulated.empty()) {
    const std::string message = cat("this GPU emulates ", known.treatment.emulated,
                                    ", which is much slower than a build made for it would be.");
    trace::say(message, {message, cat("First used by ", demangle(name), '.')});
  }
  registry().add(handle, std::move(known));
}

// A CUDA 12 runtime that loads eagerly asks for every kernel, and gives up if one is missing.
bool loads_eagerly() {
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  return real::driver("cuModuleGetLoadingMode", &mode) == 0 && mode == CU_MODULE_EAGER_LOADING;
}

// The stand-in's module or library for a name. `must_exist` puts a refusal off until the launch.
Result<void*, int> holder_for(const api::Call& call, const Access& access, const std::string& name,
                              bool must_exist) {
  StandIn& stand_in = *access.stand_in;
  auto holder = stand_in.holder_of(name);
  if (!holder) stand_in.refuse(name, holder.error());
  const Treatment* treatment = stand_in.treatment(name);
  const bool left_out = treatment != nullptr && treatment->left_out;
  void* handle = left_out ? nullptr : holder->handle;
  const auto subject = [&] {
    trace::Subject about = stand_in.subject();
    about.kernel = name;
    return about;
  };
  if (left_out) {
    const auto trap = must_exist ? stand_in.trap_for(name) : Error{};
    if (!trap) return refuse_kernel(call, subject(), *treatment, stand_in.failure);
    handle = *trap;
  } else if (!holder->detail.empty()) {
    trace::record_repair({call.function(), stand_in.failure, subject(),
                          stand_in.verdict().whole().cause, holder->method, holder->detail});
  }
  if (access.as_module && access.known->unit->loader.library) {
    if (const int status = real::driver("cuLibraryGetModule", &handle, handle); status != 0)
      return checked(call, status);
  }
  return handle;
}

enum class Asks { kKernel, kOther };

int look_up(api::Call& call, int holder_slot, Asks asks) {
  const Access access = open(call, holder_slot);
  if (!access.known || (access.stand_in == nullptr && access.status != 0)) return access.status;
  const auto* text = call.get<const char*>(holder_slot + 1);
  if (access.stand_in != nullptr) {
    const std::string name(real::readable_string(text, SIZE_MAX));
    const bool eager = access.known->unit->asked_for_everything || loads_eagerly();
    const auto holder = holder_for(call, access, name, asks == Asks::kKernel && eager);
    if (!holder) return holder.error();
    if (const int status = call.invoke_with(holder_slot, *holder); status != 0)
      return checked(call, status);
  }
  if (asks == Asks::kKernel) remember(access, *call.get<void**>(0), text);
  return 0;
}

Result<void*, int> kernel_in(const api::Call& call, const Access& access, const std::string& name,
                             bool must_exist) {
  const auto holder =
      access.stand_in != nullptr ? holder_for(call, access, name, must_exist) : access.handle;
  if (!holder) return holder;
  void* kernel = nullptr;
  const int status = real::driver(access.as_module ? "cuModuleGetFunction" : "cuLibraryGetKernel",
                                  &kernel, *holder, name.c_str());
  if (status != 0) return checked(call, status);
  remember(access, kernel, name);
  return kernel;
}

// Repeats the call on the stand-in as a whole.
int on_anchor(api::Call& call, const Access& access, int slot) {
  const auto anchor = holder_for(call, access, {}, false);
  return anchor ? checked(call, call.invoke_with(slot, *anchor)) : anchor.error();
}

}  // namespace

std::uint64_t get_kernel(api::Call& call) {
  // A kernel that was refused before a link is simply absent, which the driver could not explain.
  if (const auto known = registry().find(call.get<const void*>(1));
      known && !known->unit->linked.empty()) {
    const std::string name(real::readable_string(call.get<const char*>(2), SIZE_MAX));
    const auto linked = known->unit->linked.find(name);
    if (linked != known->unit->linked.end() && linked->second.left_out) {
      return refuse_kernel(call, {real::current_device(), real::driver_version(), {}, name},
                           linked->second);
    }
  }
  return look_up(call, 1, Asks::kKernel);
}

std::uint64_t get_named(api::Call& call) { return look_up(call, 1, Asks::kOther); }
std::uint64_t get_variable(api::Call& call) { return look_up(call, 2, Asks::kOther); }

std::uint64_t library_get_module(api::Call& call) {
  const Access access = open(call, 1);
  const int status = access.stand_in != nullptr ? on_anchor(call, access, 1) : access.status;
  if (status == 0 && access.known)
    registry().add(*call.get<void**>(0), {access.known->unit, access.stand_in});
  return status;
}

std::uint64_t count_kernels(api::Call& call) {
  const Access access = open(call, 1);
  if (access.stand_in == nullptr) return access.status;
  const int status = on_anchor(call, access, 1);
  if (status == 0 && !access.stand_in->is_whole()) {
    *call.get<unsigned*>(0) = static_cast<unsigned>(access.stand_in->kernels().size());
  }
  return status;
}

std::uint64_t enumerate_kernels(api::Call& call) {
  const Access access = open(call, 2);
  const int status = access.stand_in != nullptr ? on_anchor(call, access, 2) : access.status;
  if (status != 0 || !access.known) return status;
  auto** results = call.get<void**>(0);
  unsigned count = 0;
  if (access.stand_in != nullptr && !access.stand_in->is_whole()) {
    for (const std::string& name : access.stand_in->kernels()) {
      if (count == call.get<unsigned>(1)) break;
      const auto kernel = kernel_in(call, access, name, true);
      if (!kernel) return kernel.error();
      results[count++] = *kernel;
    }
    return 0;
  }
  const void* holder =
      access.stand_in != nullptr ? *holder_for(call, access, {}, false) : access.handle;
  real::driver(access.as_module ? "cuModuleGetFunctionCount" : "cuLibraryGetKernelCount", &count,
               holder);
  for (void* kernel : std::span(results, std::min(count, call.get<unsigned>(1)))) {
    const char* name = nullptr;
    if (real::driver(access.as_module ? "cuFuncGetName" : "cuKernelGetName", &name, kernel) == 0)
      remember(access, kernel, name);
  }
  return 0;
}

Result<void*, int> kernel_on(const api::Call& call, const Known& known,
                             const real::Device& device) {
  Unit& unit = *known.unit;
  Access access{registry().find(unit.handle), std::unique_lock(unit.mutex), unit.handle, false};
  if (!access.known) return checked(call, CUDA_ERROR_INVALID_HANDLE);
  const std::pair key(device.sm, known.kernel);
  if (const auto found = unit.kernels_by_gpu.find(key); found != unit.kernels_by_gpu.end())
    return found->second;
  if (const Side* side = side_of_library(call, unit, device, 0)) {
    if (side->refused_with != 0) return checked(call, side->refused_with);
    access.stand_in = side->stand_in.get();
  }
  const auto kernel = kernel_in(call, access, known.kernel, false);
  if (kernel) unit.kernels_by_gpu[key] = *kernel;
  return kernel;
}

std::uint64_t kernel_get_function(api::Call& call) {
  auto known = registry().find(call.get<const void*>(1));
  Result<void*, int> kernel = call.get<void*>(1);
  if (const auto device = known && known->roaming ? real::current_device() : std::nullopt) {
    kernel = kernel_on(call, *known, *device);
    if (!kernel) return kernel.error();
    known = registry().find(*kernel);
  }
  const int status = call.invoke_with(1, *kernel);
  if (status != 0 || !known) return checked(call, status);
  Known function = *known;
  function.roaming = false;
  registry().add(*call.get<void**>(0), std::move(function));
  return 0;
}

// A part's module or library is the shim's business; the program knows only the whole.
std::uint64_t get_owner(api::Call& call) {
  const int status = call.invoke();
  const auto known = status == 0 ? registry().find(call.get<const void*>(1)) : nullptr;
  if (!known || known->stand_in == nullptr) return checked(call, status);
  const bool wants_module = call.function().plain_name() == "cuFuncGetModule";
  auto** result = call.get<void**>(0);
  if (!wants_module || !known->unit->loader.library) {
    *result = known->unit->handle;
  } else if (real::driver("cuLibraryGetModule", result, known->stand_in->anchor()) == 0) {
    registry().add(*result, {known->unit, known->stand_in});
  }
  return 0;
}

}  // namespace gpushim::driver
