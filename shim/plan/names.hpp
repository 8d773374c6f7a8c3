#pragma once

#include <string_view>

// The words that traces use for causes and methods. docs/reference.md explains each.
namespace gpushim::plan {

using Cause = std::string_view;
using Method = std::string_view;

namespace cause {
inline constexpr Cause kPtxTooNew = "ptx-too-new";
inline constexpr Cause kPtxTooOld = "ptx-too-old";
inline constexpr Cause kPtxTargetTooHigh = "ptx-target-too-high";
inline constexpr Cause kPtxArchLocked = "ptx-arch-locked";
inline constexpr Cause kNoCodeForGpu = "no-code-for-gpu";
inline constexpr Cause kKernelNotInModule = "kernel-not-in-module";
inline constexpr Cause kBuiltForLowerTarget = "built-for-lower-target";
inline constexpr Cause kCompressionTooNew = "compression-too-new";
inline constexpr Cause kCapabilityAltered = "capability-altered";
inline constexpr Cause kDamagedImage = "damaged-image";
inline constexpr Cause kInvalidPtx = "invalid-ptx";
inline constexpr Cause kJitUnavailable = "jit-unavailable";
inline constexpr Cause kDriverTooOld = "driver-too-old";
inline constexpr Cause kDriverMismatch = "driver-mismatch";
inline constexpr Cause kNoDevice = "no-device";
inline constexpr Cause kNotInitialized = "not-initialized";
inline constexpr Cause kShuttingDown = "shutting-down";
inline constexpr Cause kOutOfMemory = "out-of-memory";
inline constexpr Cause kKernelFault = "kernel-fault";
inline constexpr Cause kInvalidLaunch = "invalid-launch";
inline constexpr Cause kInvalidArgument = "invalid-argument";
inline constexpr Cause kCaptureConflict = "capture-conflict";
inline constexpr Cause kNotSupported = "not-supported";
inline constexpr Cause kLibraryNotFound = "library-not-found";
inline constexpr Cause kLibraryDroppedGpu = "library-dropped-gpu";
inline constexpr Cause kCublasMixedLibraries = "cublas-mixed-libraries";
inline constexpr Cause kCublasWrongMajor = "cublas-wrong-major";
inline constexpr Cause kCompilerTooOld = "compiler-too-old";
inline constexpr Cause kCompileError = "compile-error";
inline constexpr Cause kCublasUnsupportedCall = "cublas-unsupported-call";
inline constexpr Cause kUnknown = "unknown";
}  // namespace cause

namespace method {
inline constexpr Method kDecompress = "decompress";
inline constexpr Method kLowerVersion = "lower-version";
inline constexpr Method kLowerTarget = "lower-target";
inline constexpr Method kCompile = "compile";
inline constexpr Method kRecoverPtx = "recover-ptx";
inline constexpr Method kLift = "lift";
inline constexpr Method kSibling = "sibling";
inline constexpr Method kSpillShared = "spill-shared";
inline constexpr Method kPack = "pack";
inline constexpr Method kLibrary = "library";
inline constexpr Method kCublasRetry = "cublas-retry";
inline constexpr Method kCublasConvert = "cublas-convert";
inline constexpr Method kCublasKernel = "cublas-kernel";
}  // namespace method

}  // namespace gpushim::plan
