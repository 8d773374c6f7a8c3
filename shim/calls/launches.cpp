#include "calls/launches.hpp"

#include <algorithm>

#include "base/no_cancellation.hpp"
#include "calls/graph_edges.hpp"
#include "calls/lookups.hpp"
#include "explain/failure.hpp"
#include "explain/stubs.hpp"
#include "explain/subject.hpp"
#include "launch/host_fallback.hpp"
#include "launch/parameter_blocks.hpp"
#include "launch/shortcuts.hpp"
#include "real/memory.hpp"
#include "repair/repair_module.hpp"
#include "repair/spill.hpp"

namespace gpushim::calls {
namespace {

constexpr std::string_view kDeprecatedLaunch = "this deprecated call cannot put them there";
constexpr std::string_view kDeprecatedSpill = "this deprecated call cannot put it there";

// `device` is asked only for a kernel that varies by GPU.
template <typename FindDevice>
Result<Resolved, int> resolve(const api::Call& call, void* handle, FindDevice find_device) {
  auto known = modules::registry().find(handle);
  if (!known || !known->varies_by_gpu) return Resolved{handle, std::move(known)};
  const auto device = find_device();
  if (!device) return Resolved{handle, std::move(known)};
  const auto kernel = kernel_on(call, *known, *device);
  if (!kernel) return kernel.error();
  return Resolved{*kernel, modules::registry().find(*kernel)};
}

CUcontext context_of(const launch::LaunchSite& site) {
  CUcontext context = site.context;
  if (site.stream != nullptr) real::driver("cuStreamGetCtx", site.stream, &context);
  return context != nullptr ? context : real::current_context();
}

std::optional<real::Device> device_of(const launch::LaunchSite& site) {
  const real::LoadingScope scope(context_of(site));
  return real::current_device();
}

bool is_stopped(const modules::LoadedModule& module, const launch::LaunchSite& site) {
  if (module.stopped_on == modules::LoadedModule::kEveryKind) return true;
  const auto device = module.stopped_on != 0 ? device_of(site) : std::nullopt;
  return device && device->sm == module.stopped_on;
}

// `obstacle` completes "and ".
plan::KernelPlan block_refusal(std::string_view obstacle, int status = CUDA_ERROR_NOT_SUPPORTED) {
  return {.refusal = fmt::format("its parameters are too large for this GPU or driver, so they go "
                                 "through device memory, and {}",
                                 obstacle),
          .status = status};
}

plan::KernelPlan spill_refusal(std::string_view obstacle) {
  return {
      .refusal = fmt::format("part of its shared memory goes in global memory, and {}", obstacle),
      .status = CUDA_ERROR_NOT_SUPPORTED,
      .method = plan::method::kSpillShared};
}

// Unset if the kernel may be launched. Only a direct launch can run a host fallback.
std::optional<plan::KernelPlan> objection_to(const modules::HandleInfo& known,
                                             const launch::LaunchSite& site, bool direct) {
  if (!known.kernel_plan.refusal.empty()) return known.kernel_plan;
  if (is_stopped(*known.module, site)) {
    return plan::KernelPlan{
        .refusal = "the program has since seen a compute capability that this code may not suit",
        .status = CUDA_ERROR_NO_BINARY_FOR_GPU,
        .cause = plan::cause::kCapabilityAltered};
  }
  if (!known.kernel_plan.host || direct) return std::nullopt;
  return plan::KernelPlan{
      .refusal = "a host fallback cannot be a node of a graph, or run by a deprecated call"};
}

// For while some kernel has lost its wait. This launch must not let the next start early, so its
// programmatic event becomes a plain one. If it `lost_wait` itself, it must not start early either.
[[gnu::noinline]] int launch_serialised(api::Call& call, void* kernel, bool lost_wait) {
  constexpr std::size_t kMostAttributes = 32;  // there are fewer kinds
  CUlaunchConfig config = *call.get<const CUlaunchConfig*>(0);
  if (config.numAttrs > kMostAttributes || (config.numAttrs > 0 && config.attrs == nullptr))
    return CUDA_ERROR_INVALID_VALUE;
  std::array<CUlaunchAttribute, kMostAttributes> kept;
  const std::span given(config.attrs, config.numAttrs);
  config.attrs = kept.data();
  config.numAttrs = 0;
  const CUlaunchAttribute* event = nullptr;
  for (const CUlaunchAttribute& attribute : given) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
      event = &attribute;
    } else if (!lost_wait ||
               attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      kept[config.numAttrs++] = attribute;
    }
  }
  void* original = call.get<void*>(1);
  call.set(1, kernel);
  const int status = call.invoke_with(0, &config);
  call.set(1, original);
  if (status != 0 || event == nullptr) return status;
  const bool per_thread = call.function().plain_name() != call.function().name();
  return real::driver(per_thread ? "cuEventRecord_ptsz" : "cuEventRecord",
                      event->value.programmaticEvent.event, config.hStream);
}

[[gnu::noinline]] int failed(const api::Call& call, const void* kernel,
                             launch::HostOutcome outcome) {
  const NoCancellation scope;
  if (outcome.refusal == nullptr) return explain::checked(call, outcome.status);
  return refuse_launch(call, kernel, {.refusal = outcome.refusal, .status = outcome.status});
}

[[gnu::always_inline]] inline int follow(api::Call& call, const launch::LaunchCall& kind,
                                         launch::Shortcut shortcut) {
  int status = 0;
  if (shortcut.way == launch::Shortcut::Way::kHost) {
    const launch::HostOutcome outcome = launch::run_fallback(
        *static_cast<const launch::HostFallback*>(shortcut.helper), call, kind);
    if (outcome.refusal != nullptr) return failed(call, shortcut.kernel, outcome);
    status = outcome.status;
  } else if (kind.shape == launch::Shape::kConfig && modules::any_wait_removed) {
    status = launch_serialised(call, shortcut.kernel,
                               shortcut.way == launch::Shortcut::Way::kSerialised);
  } else if (shortcut.kernel == call.get<void*>(kind.slot)) {
    status = call.invoke();
  } else {
    status = call.invoke_with(kind.slot, shortcut.kernel);
  }
  return status == 0 ? 0 : failed(call, shortcut.kernel, {status});
}

// Null if the driver does not tell.
CUcontext context_of(const void* stream_get_context, CUstream stream) {
  CUcontext context = nullptr;
  const auto ask =
      reinterpret_cast<int (*)(CUstream, CUcontext*)>(const_cast<void*>(stream_get_context));
  return ask != nullptr && ask(stream, &context) == 0 ? context : nullptr;
}

void add_shortcut(std::uint64_t era, const launch::LaunchSite& site,
                  const launch::Shortcut& shortcut) {
  const auto asked = modules::registry().find(site.kernel);
  if (!asked || !asked->varies_by_gpu)
    return launch::shortcuts.add(era, site.kernel, nullptr, shortcut);
  const void* helper = real::driver_symbol("cuStreamGetCtx");
  if (CUcontext context = context_of(helper, site.stream)) {
    launch::shortcuts.add(era, site.kernel, context, shortcut);
    if (launch::shortcuts.find(site.kernel).way == launch::Shortcut::Way::kUnknown)
      launch::shortcuts.add(era, site.kernel, nullptr,
                            {launch::Shortcut::Way::kByContext, nullptr, helper});
  }
}

// `parameters` replace the node's own, unless they are null.
int launch_node(api::Call& call, const launch::LaunchCall& kind, void* kernel,
                void** parameters = nullptr) {
  alignas(16) std::array<char, launch::kAnyNodeSize> copy{};
  const auto [size, start] = launch::extent_of_node(kind);
  std::memcpy(copy.data(), call.get<const void*>(kind.slot), size);
  auto* node = reinterpret_cast<CUDA_KERNEL_NODE_PARAMS_v2*>(copy.data() + start);
  if (node->func != nullptr) {
    node->func = static_cast<CUfunction>(kernel);
  } else {
    node->kern = static_cast<CUkernel>(kernel);
  }
  if (parameters != nullptr) {
    node->kernelParams = parameters;
    node->extra = nullptr;
  }
  return call.invoke_with(kind.slot, copy.data());
}

// The launch must not start before the kernels that fill its block have ended.
int launch_with_parameters(api::Call& call, const launch::LaunchCall& kind, void* kernel,
                           void** parameters) {
  void** const given = launch::parameters_of_direct_launch(call, kind);
  void** const extra = launch::extra_of_direct_launch(call, kind);
  launch::set_arguments_of_direct_launch(call, kind, parameters, nullptr);
  const int status = kind.shape == launch::Shape::kConfig ? launch_serialised(call, kernel, true)
                                                          : call.invoke_with(kind.slot, kernel);
  launch::set_arguments_of_direct_launch(call, kind, given, extra);
  return status;
}

// Empty if the call can give a kernel a block of parameters.
std::string_view obstacle_to_block(const api::Call& call, const launch::LaunchCall& kind) {
  if (kind.shape == launch::Shape::kHandleOnly) return kDeprecatedLaunch;
  // Such a call does not name the graph, which must own the block.
  if (kind.name.find("SetParams") != std::string_view::npos)
    return "a graph node cannot be given new ones. cuGraphExecUpdate works";
  if (kind.shape != launch::Shape::kConfig) return {};
  const CUlaunchConfig& config = *call.get<const CUlaunchConfig*>(0);
  const std::span attributes(config.attrs, config.attrs != nullptr ? config.numAttrs : 0);
  return std::ranges::any_of(attributes, launch::asks_for_updatable_node)
             ? "device code cannot update its graph node"
             : "";
}

int launch_with_block(api::Call& call, const launch::LaunchCall& kind,
                      const launch::LaunchSite& site, const Resolved& kernel) {
  if (const std::string_view obstacle = obstacle_to_block(call, kind); !obstacle.empty())
    return refuse_launch(call, kernel.handle, block_refusal(obstacle));
  const auto launched = [&]() -> Result<int, launch::NoBlock> {
    auto arguments = launch::pack_arguments(kernel.known->kernel_plan.parameter_block, site);
    if (!arguments) return arguments.error();
    if (launch::is_direct(kind)) {
      return launch::with_block_in_stream(
          *std::move(arguments), launch::explicit_stream_of(call, kind),
          [&](void** block) { return launch_with_parameters(call, kind, kernel.handle, block); });
    }
    const FullEdges edges(call);
    return launch::with_block_in_graph(
        *arguments, call.get<CUgraph>(1),
        kernel.known->context != nullptr ? kernel.known->context : site.context,
        [&](void** block) { return launch_node(call, kind, kernel.handle, block); });
  }();
  if (launched) return explain::checked(call, *launched);
  const auto& [status, reason] = launched.error();
  return reason.empty() ? explain::checked(call, status)
                        : refuse_launch(call, kernel.handle, block_refusal(reason, status));
}

// Unset if the kernel itself can take the launch. `watched` is set if the next may be otherwise.
std::optional<int> launch_copy(api::Call& call, const launch::LaunchCall& kind,
                               const launch::LaunchSite& site, const Resolved& kernel,
                               bool& watched) {
  if (kernel.known->is_spilled_copy || kernel.known->kernel_plan.original_sm == 0)
    return std::nullopt;
  const auto device = device_of(site);
  if (!device) return std::nullopt;
  const std::uint64_t asked = site.launch.shared_bytes;
  std::uint64_t real_bytes = 0;
  const auto copy = [&]() -> Result<void*, plan::KernelPlan> {
    repair::Spiller spiller(kernel.handle, kernel.known, *device);
    watched = spiller.is_spilled_anywhere();
    const modules::SpilledKernel* state = spiller.state();
    if (state == nullptr || !state->needs_copy(asked)) return nullptr;
    if (kind.shape == launch::Shape::kHandleOnly) return spill_refusal(kDeprecatedSpill);
    if (asked > state->dynamic_limit) {
      return plan::KernelPlan{
          .refusal = fmt::format(
              "its launch asks for {} bytes of shared memory, but the kernel's limit is {}", asked,
              state->dynamic_limit),
          .status = CUDA_ERROR_INVALID_VALUE,
          .cause = plan::cause::kInvalidLaunch};
    }
    real_bytes = state->room.shared_bytes;
    CUcontext context = kernel.known->context != nullptr ? kernel.known->context : context_of(site);
    return context != nullptr ? spiller.copy_for(call, context, asked) : nullptr;
  }();
  if (!copy) return refuse_launch(call, kernel.handle, copy.error());
  if (*copy == nullptr) return std::nullopt;
  const launch::OtherKernel replaced(call, kind, *copy, static_cast<unsigned>(real_bytes));
  return guard_launch(call, kind);
}

[[gnu::noinline]] int launch_by_registry(api::Call& call, const launch::LaunchCall& kind) {
  const NoCancellation scope;
  const std::uint64_t era = launch::shortcuts.era();
  const auto site = launch::read_launch_site(call, kind);
  if (!site) return explain::checked(call, call.invoke());
  const auto kernel = resolve(call, site->kernel, [&] { return device_of(*site); });
  if (!kernel) return kernel.error();
  launch::Shortcut shortcut{launch::Shortcut::Way::kLaunch, kernel->handle};
  bool watched = false;
  if (const modules::HandleInfo* known = kernel->known.get()) {
    if (auto reason = objection_to(*known, *site, launch::is_direct(kind)))
      return refuse_launch(call, kernel->handle, *std::move(reason));
    if (known->kernel_plan.serialised && sets_early_node(call)) {
      return refuse_launch(call, kernel->handle,
                           {.refusal = "it has lost its griddepcontrol wait, and this graph node's "
                                       "programmatic edge would let it start early",
                            .status = CUDA_ERROR_NOT_SUPPORTED});
    }
    if (modules::any_kernel_spilled) {
      if (const auto status = launch_copy(call, kind, *site, *kernel, watched)) return *status;
    }
    if (known->is_stub) explain::report_stub(call, *known);
    if (!known->kernel_plan.parameter_block.empty())
      return launch_with_block(call, kind, *site, *kernel);
    if (known->kernel_plan.serialised) shortcut.way = launch::Shortcut::Way::kSerialised;
    if (known->kernel_plan.host)
      shortcut = {launch::Shortcut::Way::kHost, kernel->handle, known->kernel_plan.host.get()};
  }
  if (launch::is_direct(kind)) {
    // A kernel that is stopped on another GPU must be asked about each time.
    if (!kernel->known || (kernel->known->module->stopped_on == 0 && !watched))
      add_shortcut(era, *site, shortcut);
    return follow(call, kind, shortcut);
  }
  const FullEdges edges(call);
  if (kernel->handle == site->kernel) return explain::checked(call, call.invoke());
  return explain::checked(call, kind.shape == launch::Shape::kHandleOnly
                                    ? call.invoke_with(kind.slot, kernel->handle)
                                    : launch_node(call, kind, kernel->handle));
}

}  // namespace

Result<Resolved, int> resolve_at(const api::Call& call, int kernel_slot, int device_slot) {
  return resolve(call, call.get<void*>(kernel_slot), [&] {
    return device_slot < 0 ? real::current_device() : real::device(call.get<int>(device_slot));
  });
}

int refuse_launch(const api::Call& call, const void* kernel, plan::KernelPlan reason) try {
  const auto known = modules::registry().find(kernel);
  if (!known) return CUDA_ERROR_INVALID_HANDLE;
  plan::KernelPlan kernel_plan = known->kernel_plan;
  if (kernel_plan.refusal.empty()) {
    kernel_plan.refusal = std::move(reason.refusal);
    if (reason.status != 0) kernel_plan.status = reason.status;
    if (!reason.cause.empty()) kernel_plan.cause = reason.cause;
    if (reason.method == plan::method::kSpillShared) kernel_plan.method = reason.method;
  }
  trace::Subject subject{real::current_device(), real::driver_version()};
  explain::identify_subject(call, kernel_plan.status, subject);
  subject.kernel = known->kernel;
  return repair::refuse_kernel(call, std::move(subject), kernel_plan,
                               known->repaired != nullptr ? known->repaired->failure : 0);
} catch (const std::exception&) {
  // Further up, a fault in the shim would let the launch go ahead.
  return CUDA_ERROR_NO_BINARY_FOR_GPU;
}

std::uint64_t guard_launch(api::Call& call, const launch::LaunchCall& kind) {
  if (!launch::is_direct(kind) || call.get<const void*>(0) == nullptr)
    return launch_by_registry(call, kind);
  const void* handle = call.get<const void*>(kind.slot);
  launch::Shortcut shortcut = launch::shortcuts.find(handle);
  if (shortcut.way == launch::Shortcut::Way::kByContext) {
    CUcontext context = context_of(shortcut.helper, launch::stream_of_direct_launch(call, kind));
    if (context == nullptr) return launch_by_registry(call, kind);
    shortcut = launch::shortcuts.find(handle, context);
  }
  return shortcut.way != launch::Shortcut::Way::kUnknown ? follow(call, kind, shortcut)
                                                         : launch_by_registry(call, kind);
}

// This call takes no CUkernel, so nothing in it varies by GPU.
std::uint64_t guard_launch_on_several_gpus(api::Call& call) {
  const NoCancellation scope;
  for (unsigned i = 0; i < call.get<unsigned>(1); ++i) {
    const auto one = real::peek<CUDA_LAUNCH_PARAMS>(call.get<const CUDA_LAUNCH_PARAMS*>(0) + i);
    if (!one) break;
    const auto known = modules::registry().find(one->function);
    if (auto reason = known ? objection_to(*known, {.stream = one->hStream}, false) : std::nullopt)
      return refuse_launch(call, one->function, *std::move(reason));
    if (known && !known->kernel_plan.parameter_block.empty())
      return refuse_launch(call, one->function, block_refusal(kDeprecatedLaunch));
    if (known && known->kernel_plan.static_shared_bytes != 0)
      return refuse_launch(call, one->function, spill_refusal(kDeprecatedSpill));
  }
  return explain::checked(call, call.invoke());
}

int on_kernel(api::Call& call, int kernel_slot, int device_slot) {
  const NoCancellation scope;
  const auto kernel = resolve_at(call, kernel_slot, device_slot);
  return kernel ? explain::checked(call, call.invoke_with(kernel_slot, kernel->handle))
                : kernel.error();
}

std::uint64_t get_parameter_info(api::Call& call) {
  const NoCancellation scope;
  const auto kernel = resolve_at(call, 0, -1);
  if (!kernel) return kernel.error();
  if (!kernel->known || kernel->known->kernel_plan.parameter_block.empty())
    return explain::checked(call, call.invoke_with(0, kernel->handle));
  const std::vector<ptx::Extent>& layout = kernel->known->kernel_plan.parameter_block;
  // The driver judges the other arguments, for the one parameter that it knows of.
  const bool counts = call.function().plain_name().ends_with("Count");
  const auto index = call.get<std::size_t>(1);
  if (!counts && index < layout.size()) call.set(1, std::size_t{0});
  const int status = call.invoke_with(0, kernel->handle);
  call.set(1, index);
  if (status != 0) return explain::checked(call, status);
  const auto answer = [&](int slot, std::size_t value) {
    if (auto* out = call.get<std::size_t*>(slot)) *out = value;
  };
  if (counts) {
    answer(1, layout.size());
  } else {
    answer(2, layout[index].offset);
    answer(3, layout[index].size);
  }
  return 0;
}

// The program would read its own parameters where the node has only the address of a block.
std::uint64_t get_node_parameters(api::Call& call) {
  const NoCancellation scope;
  CUDA_KERNEL_NODE_PARAMS_v2 node{};
  if (real::driver("cuGraphKernelNodeGetParams_v2", call.get<CUgraphNode>(0), &node) != 0)
    real::driver("cuGraphKernelNodeGetParams", call.get<CUgraphNode>(0), &node);
  for (const void* kernel : std::array<const void*, 2>{node.func, node.kern}) {
    const auto known = modules::registry().find(kernel);
    if (known && !known->kernel_plan.parameter_block.empty())
      return refuse_launch(call, kernel,
                           block_refusal("they cannot be read back from a graph node"));
    if (known && known->is_spilled_copy)
      return refuse_launch(call, kernel,
                           spill_refusal("its size cannot be read back from a graph node"));
  }
  return explain::checked(call, call.invoke());
}

}  // namespace gpushim::calls
