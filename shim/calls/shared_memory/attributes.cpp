#include "calls/shared_memory/attributes.hpp"

#include "base/no_cancellation.hpp"
#include "calls/launches.hpp"
#include "explain/failure.hpp"
#include "plan/capability.hpp"
#include "repair/spill.hpp"

namespace gpushim::calls {
namespace {

constexpr int kDynamicLimit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

std::optional<repair::Spiller> spiller_at(const api::Call& call, const Resolved& kernel,
                                          int device_slot) {
  if (!kernel.known || kernel.known->kernel_plan.original_sm == 0) return std::nullopt;
  const auto device =
      device_slot < 0 ? real::current_device() : real::device(call.get<int>(device_slot));
  if (!device) return std::nullopt;
  return repair::Spiller(kernel.handle, kernel.known, *device);
}

// Asks an occupancy query of the copy that would serve such a launch. `size_slot` has its bytes.
std::optional<int> ask_of_copy(api::Call& call, const Resolved& kernel, int kernel_slot,
                               int size_slot, std::uint64_t dynamic_bytes) {
  auto spiller = spiller_at(call, kernel, -1);
  const modules::SpilledKernel* state = spiller ? spiller->state() : nullptr;
  CUcontext context = real::current_context();
  if (state == nullptr || context == nullptr || !state->needs_copy(dynamic_bytes) ||
      dynamic_bytes > state->dynamic_limit)
    return std::nullopt;
  const auto copy = spiller->copy_for(call, context, dynamic_bytes);
  if (!copy) return refuse_launch(call, kernel.handle, copy.error());
  const auto given = call.get<std::uint64_t>(size_slot);
  call.set(size_slot, state->room.shared_bytes);
  const int status = call.invoke_with(kernel_slot, *copy);
  call.set(size_slot, given);
  return explain::checked(call, status);
}

}  // namespace

std::uint64_t set_kernel_attribute(api::Call& call) {
  if (!modules::any_kernel_repaired) return explain::checked(call, call.invoke());
  const NoCancellation scope;
  const bool on_device = call.function().plain_name() == "cuKernelSetAttribute";
  const int kernel_slot = on_device ? 2 : 0;
  const int value_slot = on_device ? 1 : 2;
  const int device_slot = on_device ? 3 : -1;
  const auto kernel = resolve_at(call, kernel_slot, device_slot);
  if (!kernel) return kernel.error();
  const int status = call.invoke_with(kernel_slot, kernel->handle);
  const int asked = call.get<int>(value_slot);
  const bool may_spill = status == CUDA_ERROR_INVALID_VALUE || modules::pretending();
  if (call.get<int>(value_slot - 1) != kDynamicLimit || asked < 0 ||
      (status != 0 && status != CUDA_ERROR_INVALID_VALUE) ||
      (!may_spill && !modules::any_kernel_spilled && kernel->known &&
       kernel->known->kernel_plan.static_shared_bytes == 0))
    return explain::checked(call, status);

  auto spiller = spiller_at(call, *kernel, device_slot);
  modules::SpilledKernel* state = !spiller    ? nullptr
                                  : may_spill ? spiller->start()
                                              : spiller->state();
  if (state == nullptr) return explain::checked(call, status);
  const std::uint64_t total = state->static_bytes + asked;
  if (total > state->most_bytes) return explain::checked(call, CUDA_ERROR_INVALID_VALUE);
  // A program may ask for all that it has heard of and use less. If it asks for more, it may be
  // finding out what works.
  if (status != 0 && total > std::max(state->room.shared_bytes, plan::kLeastHeardSharedBytes)) {
    if (auto reason = spiller->obstacle(asked))
      return refuse_launch(call, kernel->handle, *std::move(reason));
  }
  if (status != 0) {
    call.set(value_slot, static_cast<int>(state->real_dynamic_limit()));
    const int again = call.invoke_with(kernel_slot, kernel->handle);
    call.set(value_slot, asked);
    if (again != 0) return explain::checked(call, again);
  }
  state->dynamic_limit = asked;
  return 0;
}

// CUB picks its tuning by the PTX target, which must be the one that the device half was built for.
std::uint64_t get_kernel_attribute(api::Call& call) {
  if (!modules::any_kernel_repaired) return explain::checked(call, call.invoke());
  const int device_slot = call.function().plain_name() == "cuKernelGetAttribute" ? 3 : -1;
  const auto kernel = resolve_at(call, 2, device_slot);
  if (!kernel) return kernel.error();
  const int status = call.invoke_with(2, kernel->handle);
  const int original = kernel->known ? kernel->known->kernel_plan.original_sm : 0;
  if (status != 0 || original == 0) return explain::checked(call, status);
  int& value = *call.get<int*>(0);
  const int which = call.get<int>(1);
  if (which == CU_FUNC_ATTRIBUTE_PTX_VERSION) value = original;
  if (which == CU_FUNC_ATTRIBUTE_BINARY_VERSION) value = std::max(value, original);
  if (!modules::any_kernel_spilled ||
      (which != kDynamicLimit && which != CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES))
    return 0;
  const NoCancellation scope;
  const auto spiller = spiller_at(call, *kernel, device_slot);
  if (const modules::SpilledKernel* state = spiller ? spiller->state() : nullptr)
    value = static_cast<int>(which == kDynamicLimit ? state->dynamic_limit : state->static_bytes);
  return 0;
}

std::uint64_t get_resident_blocks(api::Call& call) {
  const NoCancellation scope;
  const auto kernel = resolve_at(call, 1, -1);
  if (!kernel) return kernel.error();
  const auto status = modules::any_kernel_spilled
                          ? ask_of_copy(call, *kernel, 1, 3, call.get<std::size_t>(3))
                          : std::nullopt;
  return status ? *status : explain::checked(call, call.invoke_with(1, kernel->handle));
}

// Where the size depends on the block, a block that fits is the best one, if there is any.
std::uint64_t get_best_block_size(api::Call& call) {
  constexpr int kWarp = 32;
  const NoCancellation scope;
  const auto kernel = resolve_at(call, 2, -1);
  if (!kernel) return kernel.error();
  std::optional<int> status;
  if (modules::any_kernel_spilled) {
    const auto bytes_for = call.get<CUoccupancyB2DSize>(3);
    const int most_threads = call.get<int>(5);
    call.set(3, CUoccupancyB2DSize{});
    if (bytes_for != nullptr && (most_threads == 0 || most_threads > kWarp)) call.set(5, kWarp);
    status = ask_of_copy(call, *kernel, 2, 4,
                         bytes_for != nullptr ? bytes_for(kWarp) : call.get<std::size_t>(4));
    call.set(3, bytes_for);
    call.set(5, most_threads);
  }
  return status ? *status : explain::checked(call, call.invoke_with(2, kernel->handle));
}

}  // namespace gpushim::calls
