#include "calls/handlers.hpp"

#include <algorithm>
#include <utility>

#include "calls/contexts.hpp"
#include "calls/first_launch.hpp"
#include "calls/graph_edges.hpp"
#include "calls/launches.hpp"
#include "calls/link.hpp"
#include "calls/loads.hpp"
#include "calls/lookups.hpp"
#include "calls/nvjitlink.hpp"
#include "calls/nvrtc.hpp"
#include "calls/queries.hpp"
#include "calls/shared_memory/attributes.hpp"
#include "calls/unchecked_launch.hpp"
#include "modules/registration.hpp"
#include "old_runtime/look_ups.hpp"
#include "old_runtime/old_driver.hpp"
#include "old_runtime/start.hpp"

namespace gpushim::calls {
namespace {

template <int kKernelSlot, int kDeviceSlot = -1>
constexpr HandlerRow takes_kernel(std::string_view name) {
  return {
      name,
      [](api::Call& call) -> std::uint64_t { return on_kernel(call, kKernelSlot, kDeviceSlot); },
      true};
}

template <api::Handler kHandler, int kModuleSlot = 1>
std::uint64_t in_any_module(api::Call& call) {
  return old_runtime::look_up_in_any_module(call, kModuleSlot, kHandler);
}

constexpr auto kHandlers = std::to_array<HandlerRow>({
    {"cuInit", initialize},
    {"cuDriverGetVersion", old_runtime::driver_get_version},
    {"cuGetExportTable", old_runtime::get_export_table},
    {"cuDeviceGetAttribute", device_get_attribute},
    {"cudaDeviceGetAttribute", device_get_attribute},
    {"cuDeviceComputeCapability", device_compute_capability},
    {"cudaGetDeviceProperties", get_device_properties},
    {"cudaGetDeviceProperties_v2", get_device_properties},
    {"nvmlDeviceGetCudaComputeCapability", nvml_compute_capability},
    {"nvmlDeviceGetArchitecture", nvml_architecture},

    {"__cudaRegisterFatBinary", old_runtime::judge_and_register},
    {"__cudaRegisterFunction", modules::register_function},
    {"__cudaUnregisterFatBinary", modules::unregister_fat_binary},

    {"cuModuleLoad", module_load},
    {"cuModuleLoadData", module_load_data},
    {"cuModuleLoadFatBinary", module_load_data},
    {"cuModuleLoadDataEx", module_load_data_ex},
    {"cuLibraryLoadData", library_load_data},
    {"cuLibraryLoadFromFile", library_load_from_file},
    {"cuModuleUnload", unload},
    {"cuLibraryUnload", unload},

    {"cuCtxDestroy", context_destroy},
    {"cuCtxDestroy_v2", context_destroy},
    {"cuCtxDetach", context_detach},
    {"cuDevicePrimaryCtxRetain", primary_context_retain},
    {"cuDevicePrimaryCtxRelease", primary_context_end},
    {"cuDevicePrimaryCtxRelease_v2", primary_context_end},
    {"cuDevicePrimaryCtxReset", primary_context_end},
    {"cuDevicePrimaryCtxReset_v2", primary_context_end},

    {"cuLinkCreate", link_create},
    {"cuLinkCreate_v2", link_create},
    {"cuLinkAddData", link_add_data},
    {"cuLinkAddData_v2", link_add_data},
    {"cuLinkAddFile", link_add_file},
    {"cuLinkAddFile_v2", link_add_file},
    {"cuLinkComplete", link_complete},
    {"cuLinkDestroy", link_destroy},

    {"nvrtcCompileProgram", nvrtc_compile_program},
    {"nvrtcGetCUBIN", nvrtc_get_cubin},
    {"nvrtcDestroyProgram", nvrtc_destroy_program},
    {"nvJitLinkAddData", nvjitlink_add_data},
    {"nvJitLinkAddFile", nvjitlink_add_file},

    {"cuModuleGetFunction", in_any_module<get_kernel>},
    {"cuModuleGetTexRef", in_any_module<get_named>},
    {"cuModuleGetSurfRef", in_any_module<get_named>},
    {"cuModuleGetGlobal", in_any_module<get_variable, 2>},
    {"cuModuleGetGlobal_v2", in_any_module<get_variable, 2>},
    {"cuLibraryGetKernel", get_kernel},
    {"cuLibraryGetUnifiedFunction", get_named},
    {"cuLibraryGetGlobal", get_variable},
    {"cuLibraryGetManaged", get_variable},
    {"cuLibraryGetModule", library_get_module},
    {"cuModuleGetFunctionCount", count_kernels},
    {"cuLibraryGetKernelCount", count_kernels},
    {"cuModuleEnumerateFunctions", enumerate_kernels},
    {"cuLibraryEnumerateKernels", enumerate_kernels},
    {"cuKernelGetFunction", kernel_get_function},
    {"cuFuncGetModule", get_owner},
    {"cuKernelGetLibrary", get_owner},

    {"cuFuncGetAttribute", get_kernel_attribute},
    {"cuKernelGetAttribute", get_kernel_attribute},
    {"cuKernelSetAttribute", set_kernel_attribute},
    takes_kernel<0, 2>("cuKernelSetCacheConfig"),
    {"cuKernelGetParamCount", get_parameter_info, true},
    {"cuKernelGetParamInfo", get_parameter_info, true},
    {"cuFuncSetAttribute", set_kernel_attribute},
    takes_kernel<0>("cuFuncSetCacheConfig"),
    {"cuFuncGetParamCount", get_parameter_info, true},
    {"cuFuncGetParamInfo", get_parameter_info, true},
    {"cuOccupancyMaxActiveBlocksPerMultiprocessor", get_resident_blocks, true},
    {"cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", get_resident_blocks, true},
    {"cuOccupancyMaxPotentialBlockSize", get_best_block_size, true},
    {"cuOccupancyMaxPotentialBlockSizeWithFlags", get_best_block_size, true},
    takes_kernel<1>("cuOccupancyAvailableDynamicSMemPerBlock"),
    takes_kernel<1>("cuOccupancyMaxActiveClusters"),
    takes_kernel<1>("cuOccupancyMaxPotentialClusterSize"),
    {"cuLaunchCooperativeKernelMultiDevice", guard_launch_on_several_gpus, true},

    {"cuGraphKernelNodeGetParams", get_node_parameters, true},
    {"cuGraphKernelNodeGetParams_v2", get_node_parameters, true},
    {"cuGraphNodeGetParams", get_node_parameters, true},
    {"cuGraphAddDependencies_v2", add_dependencies, true},
    {"cuGraphRemoveDependencies_v2", remove_dependencies, true},
    {"cuStreamEndCapture", end_capture, true},
});

template <std::size_t... kIndex>
constexpr auto launch_handlers(std::index_sequence<kIndex...>) {
  return std::array{HandlerRow{launch::kLaunchCalls[kIndex].name,
                               [](api::Call& call) {
                                 return after_launch(
                                     guard_launch(call, launch::kLaunchCalls[kIndex]));
                               },
                               true}...};
}

constexpr auto kLaunchHandlers =
    launch_handlers(std::make_index_sequence<launch::kLaunchCalls.size()>());

constexpr HandlerRow kWaitHandler{{}, wait_for_stream, true};

const HandlerRow* row_in(std::span<const HandlerRow> rows, api::Function function) {
  const auto found = std::ranges::find(rows, function.plain_name(), &HandlerRow::name);
  return found != rows.end() ? &*found : nullptr;
}

}  // namespace

const HandlerRow* find_handler(api::Function function) {
  if (const HandlerRow* row = row_in(kHandlers, function)) return row;
  if (waits_for_stream(function)) return &kWaitHandler;
  // A runtime's launch is seen again, by the driver's handle, when it reaches the driver.
  return function.library() == api::Library::kDriver ? row_in(kLaunchHandlers, function) : nullptr;
}

}  // namespace gpushim::calls
