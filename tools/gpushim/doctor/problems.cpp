#include <algorithm>
#include <set>

#include "cache/failed_checks.hpp"
#include "common/output.hpp"
#include "doctor/facts.hpp"
#include "inspect/stand_ins.hpp"
#include "libraries/file.hpp"
#include "libraries/packages.hpp"
#include "plan/install/commands.hpp"
#include "plan/releases.hpp"

namespace gpushim::command {
namespace {

using api::Library::kCublas;
using api::Library::kCublasLt;
using MachineProblems = std::vector<MachineProblem>;

bool is_installed(const Library& library) { return library.file.origin != plan::Origin::kSystem; }

// Those in use that no package's verdict covers.
std::vector<plan::LibraryFile> loose_libraries(const MachineFacts& facts, api::Library kind) {
  auto files = in_use(facts, kind);
  std::erase_if(files, [&](const plan::LibraryFile& library) {
    return std::ranges::any_of(facts.packages.survey.files, [&](const inspection::File& file) {
      return !file.judgements.empty() && libraries::real_path(file.path) == library.path;
    });
  });
  return files;
}

// What `gpushim run` does for a runtime of this major release.
std::string driver_remedy(const MachineFacts& facts, int major) {
  const Driver* better = better_driver(facts.drivers);
  return better != nullptr && better->cuda >= Version{major, 0}
             ? fmt::format("gpushim run uses {}, which works.", better->path)
             : "";
}

void check_runtimes(const MachineFacts& facts, MachineProblems& problems) {
  const Driver& given = facts.drivers.front();
  const int sm = given.devices.empty() ? 0 : given.devices.front().sm;
  for (const plan::LibraryFile& runtime : loose_libraries(facts, api::Library::kRuntime)) {
    if (!given.cuda || runtime.major <= given.cuda->major) continue;
    auto diagnosis = plan::explain_old_driver(runtime.path, runtime.major, given.cuda,
                                              libraries::package_to_reinstall(runtime.path), sm);
    diagnosis.message += " Programs get error 35.";
    problems.push_back({diagnosis, true, driver_remedy(facts, runtime.major)});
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
                                         plan::shell_word(other->path))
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

std::string package_remedy(const MachineFacts& facts, const inspection::Standing& standing,
                           const plan::Diagnosis& diagnosis) {
  const inspection::File& file = facts.packages.survey.files[standing.speaker];
  if (diagnosis.cause == plan::cause::kDriverTooOld && standing.methods.empty())
    return driver_remedy(
        facts, std::max(file.runtime.major, facts.question.machines[0].machine.driver.major + 1));
  if (const auto name = plan::parse_library_name(file.path);
      name && !name->version.empty() && (name->kind == kCublas || name->kind == kCublasLt)) {
    return pair_remedy(facts, name->version[0] - 1);
  }
  if (standing.methods.empty() || standing.verdict == inspection::Verdict::kFails) return {};
  return fmt::format("gpushim run repairs {}it by {}.",
                     standing.verdict == inspection::Verdict::kPartly ? "part of " : "",
                     join({standing.methods.begin(), standing.methods.end()}, " and "));
}

void check_packages(const MachineFacts& facts, MachineProblems& problems) {
  for (std::size_t machine = 0; machine < facts.question.machines.size(); ++machine) {
    for (const inspection::Component* component : facts.packages.in_trouble(machine)) {
      const inspection::Standing& standing = component->standings[machine];
      plan::Diagnosis diagnosis = facts.packages.judgement(*component, machine).diagnosis;
      if (const auto& package = component->package)
        diagnosis.message.insert(0, fmt::format("{} {}: ", package->name, package->version));
      if (diagnosis.cause == plan::cause::kDriverTooOld && standing.methods.empty())
        diagnosis.message += " Programs get error 35.";
      const std::string lacking =
          lacking_words(facts.packages, *component, facts.question, machine);
      if (!lacking.empty()) diagnosis.message += ' ' + lacking;
      problems.push_back({diagnosis, true, package_remedy(facts, standing, diagnosis)});
    }
  }
}

// Paddle opens cuBLAS by name. Other frameworks look beside themselves before the system's folders.
bool uses_system_cublas(const MachineFacts& facts) {
  const auto& components = facts.packages.components;
  return std::ranges::none_of(
             in_use(facts, kCublas),
             [](auto& file) { return libraries::package_of(file.path).has_value(); }) ||
         std::ranges::any_of(components, [](const inspection::Component& one) {
           return one.package && one.package->name == "paddlepaddle-gpu";
         });
}

void check_dropped(const MachineFacts& facts, const real::Device& gpu, MachineProblems& problems) {
  for (const api::Library kind : {kCublas, api::Library::kCudnn}) {
    for (const plan::LibraryFile& file : loose_libraries(facts, kind)) {
      if (const auto dropped = plan::dropped_gpu(file, gpu.sm, gpu.name))
        problems.push_back(
            {*dropped, true, kind == kCublas ? pair_remedy(facts, file.major - 1) : ""});
    }
  }
}

// A process has one library for each soname, so a libcublas gets whichever libcublasLt came first.
void check_pairs(const MachineFacts& facts, MachineProblems& problems) {
  const bool by_name = uses_system_cublas(facts);
  const auto reachable = [&](const Library& one) {
    return is_installed(one) || (!one.names.empty() && (by_name || one.file.on_library_path));
  };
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
  if (bare == facts.libraries.end() || runtimes.empty() || !uses_system_cublas(facts) ||
      std::ranges::count(runtimes, bare->file.major, &plan::LibraryFile::major) > 0) {
    return;
  }
  const int wanted = runtimes.front().major;
  problems.push_back(
      {plan::explain_wrong_major(bare->file, "a program that opens libcublas.so", wanted), false,
       pair_remedy(facts, wanted)});
}

void check_selftest(const Driver& driver, const real::Device& gpu, MachineProblems& problems) {
  std::set<std::string> families;
  const std::string record = cache::failed_checks_path(gpu, driver.cuda.value_or(Version{}));
  for (const cache::FailedCheck& one : cache::read_failed_checks(record))
    families.insert(one.family);
  if (families.empty()) return;
  problems.push_back(
      {{plan::cause::kNotSupported,
        fmt::format("These repairs failed the selftest on this {}, and are refused: {}.", gpu.name,
                    join({families.begin(), families.end()}, ", ")),
        "To try them again: `gpushim selftest`"},
       false});
}

}  // namespace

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

std::vector<MachineProblem> problems_of(const MachineFacts& facts) {
  MachineProblems problems;
  if (const Driver& given = facts.drivers.front(); !given.works())
    problems.push_back({explain_startup(given, facts.kernel), true, driver_remedy(facts, 0)});
  check_packages(facts, problems);
  check_runtimes(facts, problems);
  std::vector<int> seen;
  for (const real::Device& gpu : facts.best_driver().devices) {
    if (std::ranges::count(seen, gpu.sm) > 0) continue;
    seen.push_back(gpu.sm);
    check_dropped(facts, gpu, problems);
    check_triton(facts, gpu, problems);
    check_selftest(facts.best_driver(), gpu, problems);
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
  std::ranges::stable_partition(problems, &MachineProblem::certain);
  return problems;
}

}  // namespace gpushim::command
