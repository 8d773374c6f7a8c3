#include "hook/first_handle.hpp"

#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ranges>

#include "blas/library.hpp"
#include "calls/missing_function.hpp"
#include "capability/answers.hpp"
#include "explain/failure.hpp"
#include "explain/library_conflicts.hpp"
#include "hook/library_swap.hpp"
#include "hook/rebind.hpp"
#include "hook/wrapper_choice.hpp"
#include "libraries/file.hpp"
#include "libraries/loading.hpp"
#include "libraries/machine.hpp"
#include "plan/statuses.hpp"
#include "real/loader.hpp"

namespace gpushim::hook {
namespace {

using explain::Files;
using plan::LibraryFile;

// Functions whose library is claimed, so that there is nothing left to decide.
constinit std::array<std::atomic<const void*>, 128> settled{};

// It stays loaded for good.
Result<real::Object> object_of(const LibraryFile& file) {
  void* handle = real::glibc_loader().dlopen(file.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const link_map* map = nullptr;
  const bool known = handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0;
  const auto object = known ? real::object_at(map->l_ld) : std::nullopt;
  if (!object) return make_error("{} is not loaded", file.path);
  return *object;
}

// A function of `from` that some loaded file imports, and that the swap would not carry along.
std::optional<Error> unswappable_import(const LibrarySwap& swap, const LibraryFile& from,
                                        bool also_missing) {
  const plan::LibraryRow& row = plan::row_of(from.kind);
  const std::string_view prefix = row.stem.substr(sizeof "lib" - 1);
  std::optional<Error> found;
  real::with_objects([&](auto objects) {
    for (const real::Object& object : objects) {
      if (plan::library_row(object.loader_name) == &row) continue;
      for (const char* name : object.symbols().undefined()) {
        if (std::string_view(name).find(prefix) == std::string_view::npos ||
            swap.from.symbols().find(name) == nullptr) {
          continue;
        }
        if (!api::find_function(name) || (also_missing && !swap.to.symbols().find(name))) {
          found = make_error("{} needs {}, which cannot be taken from {}", object.path(), name,
                             swap.to.path());
        }
      }
    }
  });
  return found;
}

// A mixed cuBLAS may well run a function that its replacement lacks; one without the GPU runs none.
Result<Files> exchange(const Files& faulty, int major, bool mixed) {
  const auto pair = libraries::find_pair(major);
  if (!pair) return pair.error();
  if (const auto opened = libraries::open_pair(*pair, RTLD_NOW); !opened) return opened.error();
  const Files served{pair->cublas, pair->lt.value_or(pair->cublas)};
  std::vector<LibrarySwap> swaps;
  for (const LibraryFile& file : faulty) {
    const auto from = object_of(file);
    const auto to = object_of(served[file.kind == api::Library::kCublas ? 0 : 1]);
    if (!from || !to) return from ? to.error() : from.error();
    if (from->base == to->base) return make_error("{} is bound to another libcublasLt", file.path);
    swaps.push_back({*from, *to});
    if (auto stranded = unswappable_import(swaps.back(), file, mixed)) return *stranded;
  }
  if (auto refused = swap_libraries(swaps)) return *refused;
  rebind_new_imports();
  return served;
}

void repair_mixed_pair(const api::Call& call) {
  const void* real = call.binding().real;
  const auto cublas = libraries::library_at(real);
  const auto lt = libraries::bound_lt(real);
  if (cublas && lt && !plan::is_pair(*cublas, *lt)) {
    explain::Conflict conflict{explain::failure_of(call, blas::kInvalidValue), {*cublas, *lt}};
    conflict.failure.diagnosis = plan::explain_mix(*cublas, *lt);
    conflict.failure.inferred = true;
    explain::resolve(std::move(conflict), [&] { return exchange({*cublas}, cublas->major, true); });
  }
  dlerror();
}

explain::Outcome repair_dropped_gpu(const api::Call& call, const void* real, int status) {
  const auto device = real::current_device();
  if (!device || assumed_sm(*device) >= plan::kLowestSmOfAllReleases) return {};
  const auto file = libraries::library_at(real);
  const auto diagnosis =
      file ? libraries::dropped_gpu(*file, assumed_sm(*device), device->name) : std::nullopt;
  if (!diagnosis || file->major != plan::kDroppingCuda) return {};
  // A pretence is no reason to report a library that works, unless it is exchanged.
  if (device->sm >= plan::kLowestSmOfAllReleases && !libraries::find_pair(plan::kServingCuda))
    return {};

  Files faulty = libraries::loaded_libraries("libcublas");
  std::ranges::move(libraries::loaded_libraries("libcublasLt"), std::back_inserter(faulty));
  std::erase_if(faulty, [](const LibraryFile& one) { return one.major != plan::kDroppingCuda; });
  if (std::ranges::count(faulty, file->path, &LibraryFile::path) == 0) return {};
  explain::Conflict conflict{explain::failure_of(call, status != 0 ? status : blas::kArchMismatch),
                             faulty};
  conflict.failure.diagnosis = *diagnosis;
  conflict.failure.inferred = status == 0;
  const auto outcome = explain::resolve(
      std::move(conflict), [&] { return exchange(faulty, plan::kServingCuda, false); });
  dlerror();
  return outcome;
}

// The loaded copies of a library that do not run on the GPU.
Files dropped_copies(std::string_view stem, int sm) {
  Files files = libraries::loaded_libraries(stem);
  for (LibraryFile& file : files) {
    if (file.release.empty() || file.kind == api::Library::kNccl)
      file.cuda = libraries::cuda_of(file);
  }
  std::erase_if(files, [&](const LibraryFile& file) { return !plan::dropped_gpu(file, sm, {}); });
  return files;
}

// Loads what stands in for `faulty`, after what that needs. The loader would bind it to a needed
// library of CUDA 13 that has the same soname, so such a one is exchanged along with it.
Result<Files> exchange_set(const LibraryFile& faulty, int sm) {
  const auto stand_in = libraries::find_stand_in(faulty);
  if (!stand_in) return stand_in.error();
  Files served;
  for (const std::string_view stem : plan::row_of(faulty.kind).needs | std::views::reverse) {
    if (stem == "libcublas") {
      const auto pair = libraries::find_pair(plan::kServingCuda);
      if (!pair) return pair.error();
      if (const auto opened = libraries::open_pair(*pair, RTLD_NOW); !opened) return opened.error();
    } else if (!stem.empty()) {
      auto needed = libraries::find_stand_in({*api::library_in_file(stem), std::string(stem)});
      if (!needed) return needed.error();
      served.push_back(*std::move(needed));
    }
  }
  served.push_back(*stand_in);

  std::vector<LibrarySwap> swaps;
  for (const LibraryFile& file : served) {
    if (const auto opened = libraries::open_library(file, RTLD_NOW); !opened) return opened.error();
    for (const LibraryFile& copy : dropped_copies(file.stem, sm)) {
      if (copy.kind != faulty.kind && copy.soname != file.soname) continue;
      const auto from = object_of(copy);
      const auto to = object_of(file);
      if (!from || !to) return from ? to.error() : from.error();
      swaps.push_back({*from, *to});
      if (auto stranded = unswappable_import(swaps.back(), copy, false)) return *stranded;
    }
  }
  if (auto refused = swap_libraries(swaps)) return *refused;
  rebind_new_imports();
  std::ranges::reverse(served);
  return served;
}

// A descriptor may be made before CUDA has started. NVML does not know which GPU the program will
// take, so its word counts only if all are old.
std::optional<real::Device> gpu_to_serve(bool is_compiler) {
  if (auto device = real::current_device(); device || is_compiler) return device;
  const std::vector<int> sms = libraries::driver_and_gpus().sms;
  if (sms.empty()) return std::nullopt;
  return real::Device{0, std::ranges::max(sms), "GPU"};
}

void replace_if_dropped(const api::Call& call, const void* real) {
  const api::Library kind = call.function().library();
  const bool is_compiler = kind == api::Library::kNvrtc || kind == api::Library::kNvJitLink;
  const auto device = gpu_to_serve(is_compiler);
  const int sm = device ? assumed_sm(*device) : plan::kLowestSmOfAllReleases;
  if (sm >= plan::kLowestSmOfAllReleases || sm < plan::kLowestSmOfServingCuda) return;
  const auto called = libraries::library_at(real);
  const Files faulty = called ? dropped_copies(called->stem, sm) : Files{};
  const auto file = std::ranges::find(faulty, called ? called->path : "", &LibraryFile::path);
  if (file == faulty.end()) return;
  // A program that has heard of a newer GPU compiles for that one.
  if (is_compiler && capability::any_capability_altered()) return;
  // A compiler may yet be asked for a GPU that it knows, and a pretence is no fault.
  const bool may_work = is_compiler || device->sm >= plan::kLowestSmOfAllReleases;
  if (may_work && !libraries::find_stand_in(*file)) return;

  explain::Conflict conflict{explain::failure_of(call, plan::status_for_missing(call.function())),
                             faulty};
  conflict.failure.diagnosis = *libraries::dropped_gpu(*file, sm, device->name);
  conflict.failure.inferred = true;
  explain::resolve(std::move(conflict), [&] { return exchange_set(*file, sm); });
}

// The library is judged before the call, since NCCL's is one that all the ranks take part in.
std::uint64_t judge_and_call(api::Call& call, std::atomic<const void*>& known) {
  for (const void* real = call.binding().real; real != nullptr; real = call.binding().real) {
    if (known != real) {
      if (!is_claimed(real)) replace_if_dropped(call, real);
      dlerror();
      if (claim(real)) known = real;
      if (real != call.binding().real) continue;
    }
    const int status = call.invoke();
    return api::is_only_forwarded(call.function().library()) ? status
                                                             : explain::checked(call, status);
  }
  return calls::missing_function(call);
}

}  // namespace

// An object that a library made just before it was exchanged is left to it, unused.
std::uint64_t make_handle(api::Call& call) {
  auto& known = settled[call.function().id % settled.size()];
  const api::Library kind = call.function().library();
  if (kind != api::Library::kCublas && kind != api::Library::kCublasLt)
    return judge_and_call(call, known);
  if (known != call.binding().real) {
    if (is_cublas_itself(call.caller())) return explain::checked(call, call.invoke());
    if (call.function().library() == api::Library::kCublas) repair_mixed_pair(call);
  }
  for (const void* real = call.binding().real; real != nullptr; real = call.binding().real) {
    const int status = call.invoke();
    if (status == 0 && known == real) return 0;
    const explain::Outcome outcome = repair_dropped_gpu(call, real, status);
    const bool stays = status == 0 && !outcome.repaired ? claim(real) : true;
    if (real != call.binding().real) continue;
    if (status == 0 && stays && !outcome.repaired) known = real;
    return outcome.recorded ? status : explain::checked(call, status);
  }
  return calls::missing_function(call);
}

}  // namespace gpushim::hook
