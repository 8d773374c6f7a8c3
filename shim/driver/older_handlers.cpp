#include "driver/older_handlers.hpp"

#include "driver/lookups.hpp"
#include "driver/nvrtc.hpp"
#include "driver/old_modules.hpp"
#include "driver/old_runtime.hpp"

namespace gpushim::driver {
namespace {

template <api::Handler kHandler, int kModuleSlot = 1>
std::uint64_t in_any_module(api::Call& call) {
  return look_up_in_any_module(call, kModuleSlot, kHandler);
}

constexpr auto kRows = std::to_array<HandlerRow>({
    {"cuGetExportTable", get_export_table},
    {"cuModuleGetFunction", in_any_module<get_kernel>},
    {"cuModuleGetTexRef", in_any_module<get_named>},
    {"cuModuleGetSurfRef", in_any_module<get_named>},
    {"cuModuleGetGlobal", in_any_module<get_variable, 2>},
    {"cuModuleGetGlobal_v2", in_any_module<get_variable, 2>},

    {"nvrtcCompileProgram", nvrtc_compile_program},
    {"nvrtcGetCUBIN", nvrtc_get_cubin},
});

}  // namespace

std::span<const HandlerRow> older_handlers() { return kRows; }

}  // namespace gpushim::driver
