#include "plan/statuses.hpp"

#include <algorithm>
#include <array>

namespace gpushim::plan {
namespace {

struct Row {
  std::array<int, 10> statuses;
  Cause cause;
  std::string_view meaning;
  std::string_view advice;
  bool lasting = false;
};

constexpr std::string_view kCheckArguments =
    "Compare the arguments in the trace with the function's manual.";

constexpr std::string_view kSeeEarlier =
    "An earlier kernel may have crashed: run with CUDA_LAUNCH_BLOCKING=1, and see the trace's "
    "first "
    "failure.";

constexpr auto kCuda = std::to_array<Row>({
    {{1, 12, 13, 21, 101, 201, 400, 709},
     cause::kInvalidArgument,
     "an argument is out of range, or a handle or context is not valid",
     kCheckArguments},
    {{2},
     cause::kOutOfMemory,
     "there is not enough free memory",
     "Use smaller sizes, or see with nvidia-smi what else holds the GPU's memory."},
    {{3},
     cause::kNotInitialized,
     "CUDA has not been started in this process",
     "Call cuInit first. A child of fork cannot use CUDA once its parent has: start it with "
     "spawn."},
    {{4},
     cause::kShuttingDown,
     "CUDA is shutting down",
     "This is harmless while the program exits."},
    {{9, 701},
     cause::kInvalidLaunch,
     "the launch asks for more threads, registers or shared memory than the GPU allows, or for "
     "none",
     "Check the grid, the block and the shared memory in the trace."},
    {{720},
     cause::kInvalidLaunch,
     "a cooperative launch has more blocks than the GPU can hold at once",
     "Size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor."},
    {{912},
     cause::kInvalidLaunch,
     "the launch's cluster size does not suit its grid, its kernel or the GPU",
     "Make the grid a multiple of the cluster, and see cudaOccupancyMaxPotentialClusterSize."},
    {{34},
     cause::kDriverMismatch,
     "the loaded libcuda is the toolkit's stub, not a driver",
     "Take the toolkit's stubs folder out of LD_LIBRARY_PATH and out of the program's RPATH.",
     true},
    {{36}, cause::kDriverTooOld, "this call is newer than the driver", "Install a newer driver."},
    {{46},
     cause::kNoDevice,
     "the GPU is busy, or reserved for another process",
     "See its compute mode and its processes with nvidia-smi.",
     true},
    {{98, 500},
     cause::kKernelNotInModule,
     "the code loaded for this GPU has no kernel or variable of that name",
     "It may be compiled out for this architecture: use a build made for this GPU.",
     true},
    {{100},
     cause::kNoDevice,
     "the driver sees no GPU",
     "Check that nvidia-smi lists one, that CUDA_VISIBLE_DEVICES does not hide it, and that a "
     "container was started with access to it.",
     true},
    {{200, 300},
     cause::kDamagedImage,
     "the driver cannot read the device code",
     "Reinstall or rebuild it. If it was built with a newer CUDA than the driver's, update the "
     "driver.",
     true},
    {{209},
     cause::kNoCodeForGpu,
     "the program has no device code for this GPU",
     "Use a build made for this GPU.",
     true},
    {{218},
     cause::kInvalidPtx,
     "the driver's compiler rejected the PTX",
     "See jit_log in the trace.",
     true},
    {{221, 223},
     cause::kJitUnavailable,
     "the driver's PTX compiler is missing or turned off",
     "Unset CUDA_DISABLE_PTX_JIT, and check that libnvidia-ptxjitcompiler.so.1 is installed.",
     true},
    {{222},
     cause::kPtxTooNew,
     "the PTX is newer than the driver",
     "Install a newer driver, or use a build made with an older CUDA.",
     true},
    {{301},
     cause::kInvalidArgument,
     "the file cannot be opened",
     "Check its path and permissions."},
    {{226, 700, 710, 714, 715, 716, 717, 718, 719, 721},
     cause::kKernelFault,
     "an earlier kernel crashed, and its context cannot be used again",
     "Run with CUDA_LAUNCH_BLOCKING=1, or under compute-sanitizer, to find that kernel.",
     true},
    {{702},
     cause::kKernelFault,
     "an earlier kernel ran for longer than the GPU's watchdog allows",
     "Launch less work at a time, or use a GPU that drives no display.",
     true},
    {{810, 911},
     cause::kUnknown,
     "the MPS server, or a fault in another device, has ended this process's use of CUDA",
     "See the system's log, and start the process again.",
     true},
    {{801},
     cause::kNotSupported,
     "this GPU or driver does not support the operation",
     "Turn the feature off in the program, or use a newer GPU or driver."},
    {{802},
     cause::kDriverMismatch,
     "the system is not ready",
     "On a machine with NVSwitch, start nvidia-fabricmanager of the driver's version.",
     true},
    {{803, 804},
     cause::kDriverMismatch,
     "the driver library does not fit the kernel module or this GPU",
     "Take any cuda-compat folder out of the library path. After a driver update, reboot.",
     true},
    {{900, 902, 903, 904, 905, 906, 907, 908},
     cause::kCaptureConflict,
     "the call is not allowed while a stream is being captured, or breaks a rule of capture",
     "Move the call out of the capture."},
    {{901},
     cause::kCaptureConflict,
     "an earlier call spoilt the capture of a stream",
     "Move the first call that failed out of the capture.",
     true},
});

constexpr auto kCublas = std::to_array<Row>({
    {{1},
     cause::kNotInitialized,
     "cuBLAS could not start, or the handle is not valid",
     "Check that a GPU is visible and has free memory, and that cublasCreate succeeded."},
    {{3},
     cause::kOutOfMemory,
     "cuBLAS could not allocate memory",
     "Leave more of the GPU's memory free."},
    {{7}, cause::kInvalidArgument, "cuBLAS rejected an argument", kCheckArguments},
    {{8},
     cause::kLibraryDroppedGpu,
     "this cuBLAS does not support the call on this GPU",
     "cuBLAS 13 needs sm_75 or later: on an older GPU use a build made for CUDA 12."},
    {{13}, cause::kUnknown, "cuBLAS could not run its work on the GPU", kSeeEarlier},
    {{15},
     cause::kCublasUnsupportedCall,
     "cuBLAS has no kernel for these types and sizes on this GPU",
     "Try another data type, or sizes and addresses that are multiples of 16."},
});

// cuDNN 8 counts from 1. cuDNN 9 counts in thousands, each with finer reasons after it.
constexpr auto kCudnn = std::to_array<Row>({
    {{1, 1001},
     cause::kNotInitialized,
     "cuDNN could not start",
     "Check that a GPU is visible and has free memory."},
    {{2, 4003, 4004},
     cause::kOutOfMemory,
     "cuDNN could not allocate memory",
     "Use smaller sizes, or leave more of the GPU's memory free."},
    {{3, 5, 2000}, cause::kInvalidArgument, "cuDNN rejected an argument", kCheckArguments},
    {{6, 3007},
     cause::kNotSupported,
     "this cuDNN does not support the call on this GPU",
     "Look the GPU up in the support matrix of this cuDNN release."},
    {{9, 3000},
     cause::kNotSupported,
     "cuDNN has no kernel for these types, sizes and layouts on this GPU",
     "Set CUDNN_LOGLEVEL_DBG=2 and CUDNN_LOGDEST_DBG=stderr for cuDNN's own reason."},
    {{11, 1008, 3008, 3009},
     cause::kLibraryNotFound,
     "cuDNN could not load one of its parts, or a library that it needs",
     "Install all of cuDNN, with the cuBLAS and NVRTC of its CUDA version."},
    {{14, 1002},
     cause::kLibraryNotFound,
     "the parts of cuDNN that were loaded are of different releases",
     "Take other copies of cuDNN out of LD_LIBRARY_PATH."},
    {{3005}, cause::kDriverTooOld, "this cuDNN needs a newer driver", "Install a newer driver."},
    {{3006},
     cause::kNotSupported,
     "the release of the CUDA runtime does not suit this call to cuDNN",
     "Look the runtime up in the support matrix of this cuDNN release."},
    {{8, 5000}, cause::kUnknown, "cuDNN could not run its work on the GPU", kSeeEarlier},
});

constexpr auto kNvrtc = std::to_array<Row>({
    {{1}, cause::kOutOfMemory, "NVRTC ran out of the host's memory", "Compile a smaller program."},
    {{3, 4, 8, 9, 10}, cause::kInvalidArgument, "NVRTC rejected an argument", kCheckArguments},
    {{5},
     cause::kInvalidArgument,
     "NVRTC does not know one of the options",
     "If it is the architecture: NVRTC 13 needs sm_75 or later, and no NVRTC knows a GPU that is "
     "newer than itself."},
    {{6},
     cause::kCompileError,
     "the source does not compile",
     "The compiler's messages are in the log that nvrtcGetProgramLog gives."},
    {{7},
     cause::kLibraryNotFound,
     "NVRTC could not load libnvrtc-builtins",
     "Install it beside libnvrtc, from the same release."},
});

constexpr auto kNvvm = std::to_array<Row>({
    {{1}, cause::kOutOfMemory, "NVVM ran out of the host's memory", "Compile a smaller program."},
    {{3},
     cause::kCompileError,
     "the program writes another version of IR than this NVVM reads",
     "Use the CUDA toolkit that this release of the program asks for."},
    {{4, 5, 7, 8}, cause::kInvalidArgument, "NVVM rejected an argument or option", kCheckArguments},
    {{6, 9},
     cause::kCompileError,
     "the source does not compile",
     "The compiler's messages are in the log that nvvmGetProgramLog gives."},
});

// cuFFT, cuRAND, cuSOLVER and cuSPARSE have the same few kinds of status, under their own numbers.
struct MathStatuses {
  std::array<int, 10> not_started, no_memory, wrong_argument, not_supported, not_run;
};

constexpr std::array<Row, 5> rows_for(const MathStatuses& statuses) {
  return {{{statuses.not_started, cause::kNotInitialized,
            "the library could not start, or the handle is not valid",
            "Check that a GPU is visible and has free memory, and that the handle was created."},
           {statuses.no_memory, cause::kOutOfMemory, "the library could not allocate memory",
            "Use smaller sizes, or leave more of the GPU's memory free."},
           {statuses.wrong_argument, cause::kInvalidArgument, "the library rejected an argument",
            kCheckArguments},
           {statuses.not_supported, cause::kNotSupported,
            "the library does not support the call on this GPU",
            "Look the types, the sizes and the GPU up in the manual of this release."},
           {statuses.not_run, cause::kUnknown, "the library could not run its work on the GPU",
            kSeeEarlier}}};
}

constexpr auto kCufft = rows_for({{7}, {2}, {1, 3, 4, 8, 9, 10, 11, 13}, {14, 16}, {6}});
constexpr auto kCurand = rows_for({{101, 203}, {102}, {103, 104, 105}, {106, 204}, {201, 202}});
constexpr auto kCusolver = rows_for({{1}, {2}, {3, 31}, {4, 8, 9}, {6}});
constexpr auto kCusparse = rows_for({{1}, {2}, {3}, {4, 8, 10}, {6}});

constexpr Row kOtherwise{
    {},
    cause::kUnknown,
    "gpushim knows no more about this status",
    "Look the status up in NVIDIA's manual; the trace has the arguments and a backtrace."};

struct Probe {
  std::string_view name_start;
  int status;
};

constexpr auto kProbes = std::to_array<Probe>({
    {"cuCtxGet", 3},
    {"cuCtxGet", 201},
    {"cuCtxGet", 709},
    {"cuCtxPopCurrent", 201},
    {"cuCtxEnablePeerAccess", 704},
    {"cudaDeviceEnablePeerAccess", 704},
    {"cuDeviceGetAttribute", 1},
    {"cudaDeviceGetAttribute", 1},
    {"cuDevicePrimaryCtxSetFlags", 708},
    {"cuGetExportTable", 1},
    {"cuGetExportTable", 500},
    {"cuGetExportTable", 801},
    {"cuGetProcAddress", 1},
    // llama.cpp tries an update, and instantiates the graph anew if that fails.
    {"cuGraphExecUpdate", 910},
    {"cudaGraphExecUpdate", 910},
    {"cuMemHostGet", 1},
    {"cuMemHostRegister", 712},
    {"cudaHostRegister", 712},
    {"cuPointerGetAttribute", 1},
    {"cuPointerGetAttribute", 201},
    {"cudaPointerGetAttributes", 1},
    {"cuStreamIsCapturing", 906},
    {"cudaStreamIsCapturing", 906},
    // Frameworks try cuDNN's engines and algorithms in turn, and keep those that it takes.
    {"cudnnBackend", 9},
    {"cudnnBackend", 3000},
    {"cudnnBackendFinalize", 3},
    {"cudnnBackendFinalize", 6},
    {"cudnnBackendFinalize", 2000},
    {"cudnnGet", 9},
    {"cudnnGet", 3000},
    // These tell of the matrix, or ask whether a larger buffer is needed.
    {"cusparse", 9},
    {"cusparseSpGEMM", 11},
    {"cusolver", 10},
    {"cusolver", 30},
    // The program has the compiler's log, and its own way of showing it.
    {"nvrtcCompileProgram", 6},
    {"nvrtcCompileProgram", 16},  // cancelled by the program's own callback
    {"nvvm", 6},
    {"nvvm", 9},
    // These are what became of a precompiled header.
    {"nvrtcGetPCHCreateStatus", 13},
    {"nvrtcGetPCHCreateStatus", 14},
    {"nvrtcGetPCHCreateStatus", 15},
});

bool is_cuda(api::Function function) {
  return function.library() == api::Library::kDriver ||
         function.library() == api::Library::kRuntime;
}

std::span<const Row> rows_of(api::Function function) {
  if (function.library() == api::Library::kCudnn) return kCudnn;
  if (function.library() == api::Library::kNvrtc) return kNvrtc;
  if (function.library() == api::Library::kNvvm) return kNvvm;
  if (function.library() == api::Library::kCufft) return kCufft;
  if (function.library() == api::Library::kCurand) return kCurand;
  if (function.library() == api::Library::kCusolver) return kCusolver;
  if (function.library() == api::Library::kCusparse) return kCusparse;
  if (api::is_only_forwarded(function.library())) return {};
  return is_cuda(function) ? std::span<const Row>(kCuda) : kCublas;
}

int category_of(api::Function function, int status) {
  constexpr int kStep = 1000;
  const bool graded = function.library() == api::Library::kCudnn && status > kStep;
  return graded ? status / kStep * kStep : status;
}

const Row& row_for(api::Function function, int status) {
  for (const int wanted : {status, category_of(function, status)}) {
    for (const Row& row : rows_of(function)) {
      if (wanted != 0 && std::ranges::count(row.statuses, wanted) > 0) return row;
    }
  }
  return kOtherwise;
}

}  // namespace

Diagnosis explain_status(api::Function function, int status) {
  const Row& row = row_for(function, status);
  const std::string_view name = api::status_name(function.library(), status);
  return {row.cause,
          fmt::format("{} failed with {} ({}): {}.", function.name(),
                      name.empty() ? "status" : name, status, row.meaning),
          std::string(row.advice)};
}

bool is_an_answer(api::Function function, int status) { return status == 600 && is_cuda(function); }

bool is_expected(api::Function function, int status) {
  const std::string_view name = function.name();
  return row_for(function, status).cause == cause::kShuttingDown ||
         std::ranges::any_of(kProbes, [&](const Probe& probe) {
           return probe.status == category_of(function, status) &&
                  name.starts_with(probe.name_start);
         });
}

int status_for_missing(api::Function function) {
  constexpr int kSymbolNotFound = 302;
  constexpr int kNotInitialized = 1;
  constexpr auto kOwnStatuses = std::to_array<std::pair<api::Library, int>>({
      {api::Library::kNvrtc, 11},     // INTERNAL_ERROR
      {api::Library::kNvJitLink, 6},  // INTERNAL
      {api::Library::kCufft, 16},     // NOT_SUPPORTED
      {api::Library::kCusolver, 9},   // NOT_SUPPORTED
      {api::Library::kCusparse, 10},  // NOT_SUPPORTED
      {api::Library::kCurand, 100},   // VERSION_MISMATCH
      {api::Library::kNccl, 5},       // InvalidUsage
  });
  for (const auto& [library, status] : kOwnStatuses) {
    if (library == function.library()) return status;
  }
  return is_cuda(function) ? kSymbolNotFound : kNotInitialized;
}

bool is_image_error(int status) {
  return status == 200 || status == 209 || status == 218 || status == 222 || status == 300;
}

bool reads_last_error(api::Function function) {
  const std::string_view name = function.name();
  return name == "cudaGetLastError" || name == "cudaPeekAtLastError";
}

bool comes_up_again(api::Function function, int status) {
  return reads_last_error(function) || row_for(function, status).lasting;
}

}  // namespace gpushim::plan
