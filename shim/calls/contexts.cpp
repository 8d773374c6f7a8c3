#include "calls/contexts.hpp"

#include "calls/cudnn_switch.hpp"
#include "explain/failure.hpp"
#include "explain/history.hpp"
#include "launch/parameter_blocks.hpp"
#include "launch/slabs.hpp"
#include "modules/registry.hpp"

namespace gpushim::calls {
namespace {

constinit std::array<std::atomic<CUcontext>, 256> primary_contexts{};

std::atomic<CUcontext>& primary_context(int device) {
  return primary_contexts[static_cast<unsigned>(device) % primary_contexts.size()];
}

void forget_context(CUcontext context, std::uint64_t before) {
  modules::registry().remove_context(context, before);
  launch::forget_blocks(context);
  launch::forget_slabs(context);
  explain::forget_kernel_faults();
}

}  // namespace

std::uint64_t context_destroy(api::Call& call) {
  const std::uint64_t before = modules::registry().serial();
  const int status = call.invoke();
  if (status == 0) forget_context(call.get<CUcontext>(0), before);
  return explain::checked(call, status);
}

// PyCUDA ends its contexts so. The context must be current, and stays so while it has other users.
std::uint64_t context_detach(api::Call& call) {
  auto* context = call.get<CUcontext>(0);
  const bool was_current = real::current_context() == context;
  const std::uint64_t before = modules::registry().serial();
  const int status = call.invoke();
  if (status == 0 && was_current && real::current_context() != context)
    forget_context(context, before);
  return explain::checked(call, status);
}

std::uint64_t primary_context_retain(api::Call& call) {
  const int status = call.invoke();
  if (status != 0) return explain::checked(call, status);
  primary_context(call.get<int>(1)) = *call.get<CUcontext*>(0);
  do_without_cudnn(call.get<int>(1));
  return 0;
}

std::uint64_t primary_context_end(api::Call& call) {
  const std::uint64_t before = modules::registry().serial();
  const int status = call.invoke();
  if (status != 0) return explain::checked(call, status);
  unsigned flags = 0;
  int active = 1;
  real::driver("cuDevicePrimaryCtxGetState", call.get<int>(0), &flags, &active);
  if (active == 0 || call.function().plain_name().starts_with("cuDevicePrimaryCtxReset")) {
    forget_context(primary_context(call.get<int>(0)), before);
  }
  return 0;
}

}  // namespace gpushim::calls
