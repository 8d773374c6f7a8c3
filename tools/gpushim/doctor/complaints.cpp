#include <algorithm>

#include "common/output.hpp"
#include "doctor/checkup.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

using api::Library::kCublas;
using api::Library::kCublasLt;
using Complaints = std::vector<Complaint>;

bool is_installed(const Library& library) { return library.file.origin != plan::Origin::kSystem; }

// Those that a program is likely to get: the environment's, or else those that the loader finds.
std::vector<plan::LibraryFile> in_use(const Checkup& checkup, api::Library kind) {
  std::vector<plan::LibraryFile> own;
  std::vector<plan::LibraryFile> system;
  for (const Library& library : checkup.libraries) {
    if (library.file.kind != kind) continue;
    if (is_installed(library)) own.push_back(library.file);
    if (!library.names.empty()) system.push_back(library.file);
  }
  return own.empty() ? system : own;
}

void check_driver(const Checkup& checkup, Complaints& complaints) {
  const Driver& given = checkup.drivers.front();
  const Driver* better = better_driver(checkup.drivers);
  const auto remedy = [&](int major) {
    return better != nullptr && better->cuda >= Version{major, 0}
               ? cat("gpushim run uses ", better->path, ", which works.")
               : "";
  };
  if (!given.works())
    complaints.push_back({explain_startup(given, checkup.kernel), true, remedy(0)});
  for (const plan::LibraryFile& runtime : in_use(checkup, api::Library::kRuntime)) {
    if (!given.cuda || runtime.major <= given.cuda->major) continue;
    auto diagnosis = plan::explain_old_driver(runtime.path, runtime.major, given.cuda);
    diagnosis.message += " Programs get error 35.";
    complaints.push_back({diagnosis, true, remedy(runtime.major)});
  }
}

bool knows(const plan::Compiler& compiler, int sm) {
  return compiler.cuda >= plan::first_release_with_gpu(sm).value_or(Version{}) &&
         (sm >= plan::kFirstGpuOfCuda13 || compiler.cuda.major < 13);
}

void check_triton(const Checkup& checkup, const real::Device& gpu, Complaints& complaints) {
  const auto fits = [&](const plan::Compiler& compiler) { return knows(compiler, gpu.sm); };
  if (checkup.triton.empty() || std::ranges::any_of(checkup.triton, fits)) return;
  const auto other = std::ranges::find_if(checkup.compilers, [&](const plan::Compiler& compiler) {
    return fits(compiler) &&
           compiler.cuda.major <= checkup.best_driver().cuda.value_or(Version{}).major;
  });
  const Version needed =
      std::max(plan::first_release_with_gpu(gpu.sm).value_or(Version{}), Version{12, 0});
  complaints.push_back(
      {{plan::cause::kCompilerTooOld,
        cat("Triton's ptxas (", checkup.triton.front().build, ") does not know this ", gpu.name,
            " (sm_", gpu.sm, ")."),
        other != checkup.compilers.end()
            ? cat("Give it one that does: `export TRITON_PTXAS_PATH=", shell_word(other->path), '`')
            : cat("Install a ptxas of CUDA ", needed.major, ", ", needed.text(),
                  " or later, and name it: `export TRITON_PTXAS_PATH=/path/to/ptxas`")}});
}

bool has_pair(const Checkup& checkup, int major) {
  std::vector<plan::LibraryFile> cublases;
  std::vector<plan::LibraryFile> lts;
  for (const Library& library : checkup.libraries) {
    if (library.file.kind == kCublas) cublases.push_back(library.file);
    if (library.file.kind == kCublasLt) lts.push_back(library.file);
  }
  return plan::choose_pair(major, cublases, lts).has_value();
}

std::string pair_remedy(const Checkup& checkup, int major) {
  return has_pair(checkup, major)
             ? cat("gpushim serves the program from a matching cuBLAS ", major, '.')
             : "";
}

void check_dropped(const Checkup& checkup, const real::Device& gpu, Complaints& complaints) {
  for (const api::Library kind : {kCublas, api::Library::kCudnn}) {
    for (const plan::LibraryFile& file : in_use(checkup, kind)) {
      if (const auto dropped = plan::dropped_gpu(file, gpu.sm, gpu.name))
        complaints.push_back(
            {*dropped, true, kind == kCublas ? pair_remedy(checkup, file.major - 1) : ""});
    }
  }
}

// A process has one library for each soname, so a libcublas gets whichever libcublasLt came first.
void check_pairs(const Checkup& checkup, Complaints& complaints) {
  const auto reachable = [](const Library& one) { return is_installed(one) || !one.names.empty(); };
  for (const Library& cublas : checkup.libraries) {
    const auto stranger = std::ranges::find_if(checkup.libraries, [&](const Library& lt) {
      return reachable(lt) && lt.file.soname == plan::partner_soname(cublas.file) &&
             !plan::is_pair(cublas.file, lt.file);
    });
    if (cublas.file.kind != kCublas || !reachable(cublas) || stranger == checkup.libraries.end())
      continue;
    complaints.push_back({plan::explain_mix(cublas.file, stranger->file),
                          !has_pair(checkup, cublas.file.major),
                          pair_remedy(checkup, cublas.file.major)});
    return;
  }
}

// Paddle opens cuBLAS by the name that has no version.
void check_bare_name(const Checkup& checkup, Complaints& complaints) {
  const auto bare = std::ranges::find_if(checkup.libraries, [](const Library& library) {
    return std::ranges::count(library.names, "libcublas.so") > 0;
  });
  const auto runtimes = in_use(checkup, api::Library::kRuntime);
  if (bare == checkup.libraries.end() || runtimes.empty() ||
      std::ranges::count(runtimes, bare->file.major, &plan::LibraryFile::major) > 0) {
    return;
  }
  const int wanted = runtimes.front().major;
  complaints.push_back(
      {plan::explain_wrong_major(bare->file, "a program that opens libcublas.so", wanted), false,
       pair_remedy(checkup, wanted)});
}

}  // namespace

std::vector<Complaint> complaints_of(const Checkup& checkup) {
  Complaints complaints;
  check_driver(checkup, complaints);
  std::vector<int> seen;
  for (const real::Device& gpu : checkup.best_driver().devices) {
    if (std::ranges::count(seen, gpu.sm) > 0) continue;
    seen.push_back(gpu.sm);
    check_dropped(checkup, gpu, complaints);
    check_triton(checkup, gpu, complaints);
  }
  check_pairs(checkup, complaints);
  check_bare_name(checkup, complaints);
  if (!checkup.preload) {
    complaints.push_back(
        {{plan::cause::kUnknown, cat("The preload fails: ", checkup.preload.error().message, '.'),
          "A program that is static, set-uid or built for musl cannot take it. Otherwise install "
          "gpushim again."}});
  }
  return complaints;
}

}  // namespace gpushim::command
