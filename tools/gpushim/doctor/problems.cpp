#include <algorithm>

#include "common/output.hpp"
#include "doctor/facts.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

using api::Library::kCublas;
using api::Library::kCublasLt;
using MachineProblems = std::vector<MachineProblem>;

bool is_installed(const Library& library) { return library.file.origin != plan::Origin::kSystem; }

// Those that a program is likely to get: the environment's, or else those that the loader finds.
std::vector<plan::LibraryFile> in_use(const MachineFacts& facts, api::Library kind) {
  std::vector<plan::LibraryFile> own;
  std::vector<plan::LibraryFile> system;
  for (const Library& library : facts.libraries) {
    if (library.file.kind != kind) continue;
    if (is_installed(library)) own.push_back(library.file);
    if (!library.names.empty()) system.push_back(library.file);
  }
  return own.empty() ? system : own;
}

void check_driver(const MachineFacts& facts, MachineProblems& problems) {
  const Driver& given = facts.drivers.front();
  const Driver* better = better_driver(facts.drivers);
  const auto remedy = [&](int major) {
    return better != nullptr && better->cuda >= Version{major, 0}
               ? fmt::format("gpushim run uses {}, which works.", better->path)
               : "";
  };
  if (!given.works()) problems.push_back({explain_startup(given, facts.kernel), true, remedy(0)});
  for (const plan::LibraryFile& runtime : in_use(facts, api::Library::kRuntime)) {
    if (!given.cuda || runtime.major <= given.cuda->major) continue;
    auto diagnosis = plan::explain_old_driver(runtime.path, runtime.major, given.cuda);
    diagnosis.message += " Programs get error 35.";
    problems.push_back({diagnosis, true, remedy(runtime.major)});
  }
}

bool knows(const plan::Compiler& compiler, int sm) {
  return compiler.cuda >= plan::first_release_with_gpu(sm).value_or(Version{}) &&
         (sm >= plan::kFirstGpuOfCuda13 || compiler.cuda.major < 13);
}

void check_triton(const MachineFacts& facts, const real::Device& gpu, MachineProblems& problems) {
  const auto fits = [&](const plan::Compiler& compiler) { return knows(compiler, gpu.sm); };
  if (facts.triton.empty() || std::ranges::any_of(facts.triton, fits)) return;
  const auto other = std::ranges::find_if(facts.compilers, [&](const plan::Compiler& compiler) {
    return fits(compiler) &&
           compiler.cuda.major <= facts.best_driver().cuda.value_or(Version{}).major;
  });
  const Version needed =
      std::max(plan::first_release_with_gpu(gpu.sm).value_or(Version{}), Version{12, 0});
  problems.push_back({{plan::cause::kCompilerTooOld,
                       fmt::format("Triton's ptxas ({}) does not know this {} (sm_{}).",
                                   facts.triton.front().build, gpu.name, gpu.sm),
                       other != facts.compilers.end()
                           ? fmt::format("Give it one that does: `export TRITON_PTXAS_PATH={}`",
                                         shell_word(other->path))
                           : fmt::format("Install a ptxas of CUDA {}, {} or later, and name it: "
                                         "`export TRITON_PTXAS_PATH=/path/to/ptxas`",
                                         needed.major, needed.text())}});
}

bool has_pair(const MachineFacts& facts, int major) {
  std::vector<plan::LibraryFile> cublases;
  std::vector<plan::LibraryFile> lts;
  for (const Library& library : facts.libraries) {
    if (library.file.kind == kCublas) cublases.push_back(library.file);
    if (library.file.kind == kCublasLt) lts.push_back(library.file);
  }
  return plan::choose_pair(major, cublases, lts).has_value();
}

std::string pair_remedy(const MachineFacts& facts, int major) {
  return has_pair(facts, major)
             ? fmt::format("gpushim serves the program from a matching cuBLAS {}.", major)
             : "";
}

void check_dropped(const MachineFacts& facts, const real::Device& gpu, MachineProblems& problems) {
  for (const api::Library kind : {kCublas, api::Library::kCudnn}) {
    for (const plan::LibraryFile& file : in_use(facts, kind)) {
      if (const auto dropped = plan::dropped_gpu(file, gpu.sm, gpu.name))
        problems.push_back(
            {*dropped, true, kind == kCublas ? pair_remedy(facts, file.major - 1) : ""});
    }
  }
}

// A process has one library for each soname, so a libcublas gets whichever libcublasLt came first.
void check_pairs(const MachineFacts& facts, MachineProblems& problems) {
  const auto reachable = [](const Library& one) { return is_installed(one) || !one.names.empty(); };
  for (const Library& cublas : facts.libraries) {
    const auto stranger = std::ranges::find_if(facts.libraries, [&](const Library& lt) {
      return reachable(lt) && lt.file.soname == plan::partner_soname(cublas.file) &&
             !plan::is_pair(cublas.file, lt.file);
    });
    if (cublas.file.kind != kCublas || !reachable(cublas) || stranger == facts.libraries.end())
      continue;
    problems.push_back({plan::explain_mix(cublas.file, stranger->file),
                        !has_pair(facts, cublas.file.major),
                        pair_remedy(facts, cublas.file.major)});
    return;
  }
}

// Paddle opens cuBLAS by the name that has no version.
void check_bare_name(const MachineFacts& facts, MachineProblems& problems) {
  const auto bare = std::ranges::find_if(facts.libraries, [](const Library& library) {
    return std::ranges::count(library.names, "libcublas.so") > 0;
  });
  const auto runtimes = in_use(facts, api::Library::kRuntime);
  if (bare == facts.libraries.end() || runtimes.empty() ||
      std::ranges::count(runtimes, bare->file.major, &plan::LibraryFile::major) > 0) {
    return;
  }
  const int wanted = runtimes.front().major;
  problems.push_back(
      {plan::explain_wrong_major(bare->file, "a program that opens libcublas.so", wanted), false,
       pair_remedy(facts, wanted)});
}

}  // namespace

std::vector<MachineProblem> problems_of(const MachineFacts& facts) {
  MachineProblems problems;
  check_driver(facts, problems);
  std::vector<int> seen;
  for (const real::Device& gpu : facts.best_driver().devices) {
    if (std::ranges::count(seen, gpu.sm) > 0) continue;
    seen.push_back(gpu.sm);
    check_dropped(facts, gpu, problems);
    check_triton(facts, gpu, problems);
  }
  check_pairs(facts, problems);
  check_bare_name(facts, problems);
  if (!facts.preload) {
    problems.push_back(
        {{plan::cause::kUnknown,
          fmt::format("The preload fails: {}.", facts.preload.error().message),
          "A program that is static, set-uid or built for musl cannot take it. Otherwise install "
          "gpushim again."}});
  }
  return problems;
}

}  // namespace gpushim::command
