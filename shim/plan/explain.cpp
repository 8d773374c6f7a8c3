#include "plan/explain.hpp"

#include <algorithm>
#include <set>

#include "plan/compilers.hpp"
#include "plan/origin.hpp"
#include "plan/releases.hpp"

namespace gpushim::plan {
namespace {

constexpr std::string_view kOtherCode =
    " Or supply its kernels from a pack, or from another build as a donor (docs/packs.md).";

std::string targets_of(std::span<const image::Image> images, image::Kind kind) {
  std::set<Arch> targets;
  for (const image::Image& image : images) {
    if (image.kind == kind) targets.insert(image.arch);
  }
  std::string words;
  for (const Arch& arch : targets) {
    words += words.empty() ? arch.text() : cat(' ', arch.text().substr(sizeof "sm_" - 1));
  }
  return words;
}

// `sm` is 0 if the GPU is not known.
bool has_dropped(Version driver, int sm) {
  return sm != 0 && last_release_with_gpu(sm) && driver > newest_driver_for(sm);
}

std::string update_or_rebuild(std::optional<Version> needed, const Machine& machine) {
  const std::string build = cat(" a build made with CUDA ", machine.driver.text(), " or earlier.");
  if (needed && has_dropped(*needed, machine.sm))
    return cat("No driver for this GPU is new enough. Use", build);
  return cat("Install ", needed ? cat(driver_words(*needed), " or later") : "a newer driver",
             ", or use", build);
}

std::string build_for(int sm) {
  const auto first = first_release_with_gpu(sm);
  const auto last = last_release_with_gpu(sm);
  const std::string toolkit = last    ? cat(", which needs CUDA ", last->text(), " or earlier")
                              : first ? cat(", which needs CUDA ", first->text(), " or later")
                                      : "";
  return cat("Install a build that has sm_", sm, toolkit,
             ", or compile with -gencode arch=compute_", sm, ",code=sm_", sm, '.');
}

}  // namespace

std::string contents_words(std::span<const image::Image> images) {
  const std::string cubins = targets_of(images, image::Kind::kCubin);
  const std::string ptx = targets_of(images, image::Kind::kPtx);
  return cat(cubins.empty() ? "no machine code" : "machine code for " + cubins, ", and ",
             ptx.empty() ? "no PTX" : "PTX for " + ptx);
}

Diagnosis explain(const Plan& plan, const Scene& scene) {
  const std::string_view file = file_name(scene.file);
  const Version driver = scene.machine.driver;
  const std::string gpu = cat("this ", scene.gpu_name, " (sm_", scene.machine.sm, ')');
  const auto advice = [&](std::string_view otherwise) {
    return install_advice(file, scene.package, scene.machine.sm, driver, otherwise);
  };
  if (plan.cause == cause::kCompilerTooOld) return explain_old_compiler(plan, scene);
  if (plan.cause == cause::kPtxTooNew) {
    return {
        plan.cause,
        cat(file, " loaded PTX ", plan.image->ptx_version.text(), ", but ", driver_words(driver),
            " reads up to ", max_ptx(driver).text(), '.'),
        advice(update_or_rebuild(first_release_with_ptx(plan.image->ptx_version), scene.machine))};
  }
  if (plan.cause == cause::kCompressionTooNew) {
    return {plan.cause,
            cat(file, " has device code compressed with zstd, which ", driver_words(driver),
                " cannot unpack."),
            advice(cat("Install ", driver_words(kFirstWithZstd),
                       " or later, or compile with --compress-mode=speed."))};
  }
  if (plan.cause == cause::kDriverTooOld) {
    return {plan.cause,
            cat(file, " has machine code in a newer format than ", driver_words(driver), " reads."),
            advice(update_or_rebuild(std::nullopt, scene.machine))};
  }
  if (plan.cause == cause::kPtxTooOld) {
    return {plan.cause,
            cat(file, " has PTX ", plan.image->ptx_version.text(), " for ", plan.image->arch.text(),
                " whose header or instructions are too old for the compiler for ", gpu, '.'),
            "Use a newer release of the program, or of the compiler that it makes PTX with."};
  }
  if (plan.cause == cause::kCapabilityAltered) {
    return {plan.cause,
            cat(file, " has ", contents_words(scene.images), ", and what ", gpu,
                " would take is not for the compute capability that the program was told."),
            cat("Use builds of all the program's libraries that have sm_", scene.machine.sm, '.')};
  }
  // NVIDIA's kernels are not replaced.
  const bool replaceable =
      !is_nvidia_library(file) &&
      std::ranges::count(scene.images, image::Kind::kPtx, &image::Image::kind) == 0;
  const std::string_view hider = !scene.machine.allowed.cubin ? "CUDA_FORCE_PTX_JIT"
                                 : !scene.machine.allowed.ptx ? "CUDA_DISABLE_PTX_JIT"
                                                              : "";
  return {
      plan.cause,
      cat(file, " has nothing for ", gpu, hider.empty() ? "" : cat(" that ", hider, " allows"),
          ": it has ", contents_words(scene.images), '.'),
      cat(hider.empty() ? "" : cat("Try without ", hider, ". "),
          native_build_advice(file, scene.package, scene.machine), replaceable ? kOtherCode : "")};
}

std::string native_build_advice(std::string_view file, const std::optional<Package>& package,
                                const Machine& machine) {
  const Version driver =
      has_build(file, package, machine.sm, machine.driver)
          ? machine.driver
          : std::max(machine.driver,
                     first_driver_with_build(file, package, machine.sm).value_or(Version{}));
  return cat(
      install_advice(file, package, machine.sm, driver, build_for(machine.sm)),
      driver > machine.driver ? cat(" That build needs ", driver_words(driver), " or later.") : "");
}

Diagnosis explain_damage(std::string_view file, const Error& damage) {
  return {cause::kDamagedImage,
          cat(file_name(file), " gave the driver code that cannot be read: ", damage.message, '.'),
          "Reinstall or rebuild it, and clear any cache of compiled kernels that it keeps."};
}

Diagnosis explain_missing_name(std::string_view file, const std::string& name, const Plan& plan) {
  return {cause::kKernelNotInModule,
          cat(file_name(file), " has no ", demangle(name), " in its code",
              plan.image ? " for " + plan.image->arch.text() : "", '.'),
          "Check the name. If it is right, it is compiled out for that architecture: use a GPU or "
          "a build that has it."};
}

Diagnosis explain_launch(const std::string& kernel, std::array<unsigned, 3> grid,
                         std::array<unsigned, 3> block, std::uint64_t shared_bytes,
                         bool out_of_resources) {
  constexpr unsigned kMostThreads = 1024;
  constexpr unsigned kMostThreadsInZ = 64;
  constexpr unsigned kMostInX = 0x7fffffff;
  constexpr unsigned kMostInYOrZ = 65535;
  constexpr std::uint64_t kSharedWithoutAsking = 48 << 10;
  const auto size = [](std::array<unsigned, 3> sides) {
    return 1.0 * sides[0] * sides[1] * sides[2];
  };
  const auto fault = [&](std::string_view what, std::string_view advice) {
    return Diagnosis{
        cause::kInvalidLaunch,
        cat("the launch of ", kernel.empty() ? "a kernel" : demangle(kernel), ' ', what, '.'),
        std::string(advice)};
  };
  if (size(grid) == 0 || size(block) == 0)
    return fault("has an empty grid or block", "Skip the launch when there is no work.");
  if (size(block) > kMostThreads)
    return fault("has more than 1024 threads in a block", "Use a smaller block.");
  if (block[2] > kMostThreadsInZ)
    return fault("has more than 64 threads in z", "Put the long side of the block in x.");
  if (grid[0] > kMostInX)
    return fault("has 2^31 blocks or more in x", "See whether the count was a negative number.");
  if (std::max(grid[1], grid[2]) > kMostInYOrZ) {
    return fault("has more than 65535 blocks in y or z", "Put the long side of the grid in x.");
  }
  // The driver has another status for too much shared memory than for too many registers.
  if (!out_of_resources && shared_bytes > kSharedWithoutAsking) {
    return fault("asks for more shared memory than the kernel may have",
                 "Raise the kernel's limit with cudaFuncSetAttribute, if this GPU has that much.");
  }
  return fault(
      "has a wrong argument, or needs more registers or shared memory than its block may have",
      "Compare the trace's parameters with the kernel's, or use a smaller block.");
}

Diagnosis explain_old_driver(std::string_view file, int runtime, std::optional<Version> driver,
                             const std::optional<Package>& package, int sm) {
  const std::string subject =
      cat(file_name(file), " has ", runtime > 0 ? cat("the CUDA ", runtime) : "a CUDA", " runtime");
  const std::string needed =
      runtime > 0 ? driver_words({runtime, 0}) + " or later" : "a current NVIDIA driver";
  if (!driver) {
    return {cause::kDriverTooOld, cat(subject, ", but no NVIDIA driver library was found."),
            cat("Install ", needed, ". In a container, start it with access to the GPU.")};
  }
  const bool may_update = !has_dropped({runtime, 0}, sm);
  const bool other_way = may_update && has_build(file, package, sm, *driver);
  return {cause::kDriverTooOld,
          cat(subject, ", which does not start on ", driver_words(*driver), '.'),
          cat(install_advice(file, package, sm, *driver,
                             cat(may_update ? cat("Install ", needed, ", or use")
                                            : "No driver for this GPU is new enough. Use",
                                 " a build made for CUDA ", driver->major, '.')),
              other_way ? cat(" Or install ", needed, '.') : "")};
}

}  // namespace gpushim::plan
