#include "driver/launches.hpp"

#include <algorithm>

#include "driver/failure.hpp"
#include "driver/lookups.hpp"
#include "driver/mend.hpp"
#include "driver/subject.hpp"

namespace gpushim::driver {
namespace {

struct Resolved {
  void* handle;
  std::shared_ptr<const Known> known;
};

// `device` is asked only for a kernel that roams.
template <typename FindDevice>
Result<Resolved, int> resolve(const api::Call& call, void* handle, FindDevice find_device) {
  auto known = registry().find(handle);
  if (!known || !known->roaming) return Resolved{handle, std::move(known)};
  const auto device = find_device();
  if (!device) return Resolved{handle, std::move(known)};
  const auto kernel = kernel_on(call, *known, *device);
  if (!kernel) return kernel.error();
  return Resolved{*kernel, registry().find(*kernel)};
}

Result<Resolved, int> resolve_at(const api::Call& call, int kernel_slot, int device_slot) {
  return resolve(call, call.get<void*>(kernel_slot), [&] {
    return device_slot < 0 ? real::current_device() : real::device(call.get<int>(device_slot));
  });
}

std::optional<real::Device> device_of(const LaunchSite& site) {
  CUcontext context = site.context;
  if (site.stream != nullptr) real::driver("cuStreamGetCtx", site.stream, &context);
  const real::LoadingScope scope(context);
  return real::current_device();
}

bool is_outlawed(const Unit& unit, const LaunchSite& site) {
  const auto device = unit.outlawed_on != 0 ? device_of(site) : std::nullopt;
  return device && device->sm == unit.outlawed_on;
}

int refuse(const api::Call& call, const Known& known) try {
  const Treatment outlaw{
      .refusal = "the program has since been told of a GPU that would run other code",
      .status = CUDA_ERROR_NO_BINARY_FOR_GPU,
      .cause = plan::cause::kCapabilityAltered};
  const Treatment& treatment = known.treatment.refusal.empty() ? outlaw : known.treatment;
  trace::Subject subject{real::current_device(), real::driver_version()};
  identify_subject(call, treatment.status, subject);
  return refuse_kernel(call, std::move(subject), treatment,
                       known.stand_in != nullptr ? known.stand_in->failure : 0);
} catch (const std::exception&) {
  // Further up, a fault in the shim would let the launch go ahead.
  return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

int launch_serialised(api::Call& call, void* kernel) {
  CUlaunchConfig config = *call.get<const CUlaunchConfig*>(0);
  std::vector<CUlaunchAttribute> attributes(config.attrs, config.attrs + config.numAttrs);
  std::erase_if(attributes, [](const CUlaunchAttribute& attribute) {
    return attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  });
  config.attrs = attributes.data();
  config.numAttrs = static_cast<unsigned>(attributes.size());
  void* original = call.get<void*>(1);
  call.set(1, kernel);
  const int status = call.invoke_with(0, &config);
  call.set(1, original);
  return status;
}

int launch_node(api::Call& call, const LaunchCall& kind, void* kernel) {
  alignas(16) std::array<char, kAnyNodeSize> copy{};
  const std::size_t size = kind.shape == Shape::kAnyNode  ? kAnyNodeSize
                           : kind.shape == Shape::kNodeV2 ? sizeof(CUDA_KERNEL_NODE_PARAMS_v2)
                                                          : sizeof(CUDA_KERNEL_NODE_PARAMS_v1);
  std::memcpy(copy.data(), call.get<const void*>(kind.slot), size);
  auto* node = reinterpret_cast<CUDA_KERNEL_NODE_PARAMS_v2*>(
      copy.data() + (kind.shape == Shape::kAnyNode ? kKernelInAnyNode : 0));
  if (node->func != nullptr) {
    node->func = static_cast<CUfunction>(kernel);
  } else {
    node->kern = static_cast<CUkernel>(kernel);
  }
  return call.invoke_with(kind.slot, copy.data());
}

}  // namespace

std::uint64_t guard_launch(api::Call& call, const LaunchCall& kind) {
  const auto site = read_launch_site(call, kind);
  if (!site) return checked(call, call.invoke());
  const auto kernel = resolve(call, site->kernel, [&] { return device_of(*site); });
  if (!kernel) return kernel.error();
  const Known* known = kernel->known.get();
  if (known != nullptr && (!known->treatment.refusal.empty() || is_outlawed(*known->unit, *site)))
    return refuse(call, *known);
  if (known != nullptr && known->treatment.serialised && kind.shape == Shape::kConfig) {
    return checked(call, launch_serialised(call, kernel->handle));
  }
  if (kernel->handle == site->kernel) return checked(call, call.invoke());
  const bool node =
      kind.shape == Shape::kNodeV1 || kind.shape == Shape::kNodeV2 || kind.shape == Shape::kAnyNode;
  return checked(call, node ? launch_node(call, kind, kernel->handle)
                            : call.invoke_with(kind.slot, kernel->handle));
}

int on_kernel(api::Call& call, int kernel_slot, int device_slot) {
  const auto kernel = resolve_at(call, kernel_slot, device_slot);
  return kernel ? checked(call, call.invoke_with(kernel_slot, kernel->handle)) : kernel.error();
}

// CUB picks its tuning by the PTX target, which must be the one that the device half was built for.
std::uint64_t get_kernel_attribute(api::Call& call) {
  if (!any_kernel_treated) return checked(call, call.invoke());
  const auto kernel =
      resolve_at(call, 2, call.function().plain_name() == "cuKernelGetAttribute" ? 3 : -1);
  if (!kernel) return kernel.error();
  const int status = call.invoke_with(2, kernel->handle);
  const int original = kernel->known ? kernel->known->treatment.original_sm : 0;
  if (status != 0 || original == 0) return checked(call, status);
  int& value = *call.get<int*>(0);
  if (call.get<int>(1) == CU_FUNC_ATTRIBUTE_PTX_VERSION) value = original;
  if (call.get<int>(1) == CU_FUNC_ATTRIBUTE_BINARY_VERSION) value = std::max(value, original);
  return 0;
}

}  // namespace gpushim::driver
