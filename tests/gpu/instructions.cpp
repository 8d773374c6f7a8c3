// Runs every case of the rewriter on a GPU, natively and lowered, against its model.
// Usage: gpu_instructions [PART OF A NAME]
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <set>

#include "cases/recipe.hpp"
#include "instructions_device.hpp"
#include "plan/releases.hpp"
#include "ptx/header.hpp"
#include "ptx/lower.hpp"

namespace gpushim::gpu {
namespace {

using cases::Bytes;
using cases::Case;
using cases::Recipe;

constexpr int kTargets[] = {50, 60, 70, 75, 80, 90};
constexpr unsigned kSecondsForACase = 60;

// Shared between processes. A kernel's fault or hang ends CUDA for its process, so a new one goes
// on.
struct Progress {
  std::size_t next = 0;  // the first recipe that has not been started
  int passed = 0, failed = 0, skipped = 0;
};

enum WorkerExit { kFinished, kContextLost, kNoDevice };

class Trial {
 public:
  Trial(const Recipe& recipe, const Device& device, Progress& progress)
      : case_(recipe.make()),
        lowest_sm_(recipe.lowest_sm),
        gpu_{device.sm, plan::max_ptx(device.cuda)},
        progress_(progress) {}

  void run_native() {
    const ptx::Header header = *ptx::read_header(case_.ptx);
    if (gpu_.sm < header.target.sm) return skip("native", "it needs " + header.target.text());
    // With its own header where that can load. Otherwise the compiler knows if the GPU has it.
    std::string text = ptx::with_version(case_.ptx, header, std::min(header.version, gpu_.max_ptx));
    if (!header.target.ptx_runs_on(gpu_.sm)) {
      text = cases::replaced(text, header.target_text, Arch{gpu_.sm, Arch::Lock::kArch}.text());
    }
    const auto output = run(case_, text);
    if (!output && output.error().stage == Failure::Stage::kCompile && text != case_.ptx) {
      return skip("native", "this GPU or driver lacks it: " + output.error().message);
    }
    judge("native", output);
    if (output) native_ = *output;
    is_new(case_.ptx, header.target.sm);
  }

  void run_lowered(int sm) {
    const std::string label = fmt::format("lowered for sm_{}", sm);
    if (sm > gpu_.sm) return;
    const auto module = ptx::read_module(case_.ptx);
    if (!module) return fail(label, module.error().message);
    const auto lowered = ptx::lower_module(*module, {sm, gpu_.max_ptx});
    if (!lowered) return fail(label, lowered.error().message);
    if (const auto& refusal = lowered->kernels.at(0).refusal) {
      const std::string reason =
          fmt::format("refused: {}: {}", refusal->instruction, refusal->reason);
      // Only the newest drivers can express every form.
      const bool expected = sm < lowest_sm_ || gpu_.max_ptx < Version{8, 3};
      return expected ? skip(label, reason) : fail(label, reason);
    }
    if (is_new(lowered->text, sm)) judge(label, run(case_, lowered->text));
  }

 private:
  // Equal text is equal code, except that a target before sm_70 keeps a warp in step.
  bool is_new(const std::string& text, int sm) {
    return tried_.emplace(text.substr(text.find(".address_size")), sm >= 70).second;
  }

  void judge(std::string_view label, const Result<Bytes, Failure>& output) {
    if (!output) {
      fail(label, output.error().message);
      if (output.error().stage == Failure::Stage::kContextLost) _exit(kContextLost);
      return;
    }
    const std::string fault = case_.check(*output);
    const bool as_native = *output == native_;
    if (!fault.empty()) return fail(label, fault + (as_native ? " (the same as native)" : ""));
    ++progress_.passed;
    if (native_.empty() || as_native) return;
    report("NOTE", label, "agrees with the model, but not bit for bit with the native result");
  }

  void fail(std::string_view label, std::string_view reason) {
    ++progress_.failed;
    report("FAIL", label, reason);
  }
  void skip(std::string_view label, std::string_view reason) {
    ++progress_.skipped;
    report("SKIP", label, reason);
  }
  void report(std::string_view verdict, std::string_view label, std::string_view reason) const {
    std::cout << verdict << ' ' << case_.name << ", " << label << ": "
              << reason.substr(0, reason.find('\n')) << '\n';
  }

  Case case_;
  int lowest_sm_;
  ptx::Target gpu_;
  Progress& progress_;
  Bytes native_;
  std::set<std::pair<std::string, bool>> tried_;
};

WorkerExit work(const cases::Recipes& recipes, Progress& progress) {
  const auto device = open_device();
  if (!device) {
    std::cout << "FAIL no GPU: " << device.error().message << '\n';
    return kNoDevice;
  }
  if (progress.next == 0) {
    std::cout << recipes.size() << " cases on " << device->name << " (sm_" << device->sm << "), "
              << plan::driver_words(device->cuda) << '\n';
  }
  while (progress.next < recipes.size()) {
    alarm(kSecondsForACase);
    Trial trial(recipes[progress.next++], *device, progress);
    trial.run_native();
    for (const int sm : kTargets) trial.run_lowered(sm);
  }
  return kFinished;
}

cases::Recipes recipes_named(std::string_view part) {
  cases::Recipes recipes = cases::all_recipes();
  for (const Case& c : matrix_cases::all_cases()) recipes.push_back({c.name, [c] { return c; }});
  std::erase_if(recipes, [&](const Recipe& r) { return r.name.find(part) == std::string::npos; });
  return recipes;
}

int run_all(const cases::Recipes& recipes) {
  void* const page =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Progress& progress = *new (page) Progress;
  while (progress.next < recipes.size()) {
    const std::size_t first = progress.next;
    const pid_t worker = fork();
    if (worker == 0) _exit(work(recipes, progress));
    int status = 0;
    const bool ended = worker > 0 && waitpid(worker, &status, 0) == worker;
    if (!ended || progress.next == first) {
      ++progress.failed;
      break;
    }
    if (WIFSIGNALED(status)) {
      ++progress.failed;
      std::cout << "FAIL " << recipes[progress.next - 1].name << ": "
                << (WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status))) << '\n';
    }
  }
  std::cout << progress.passed << " passed, " << progress.failed << " failed, " << progress.skipped
            << " skipped\n";
  return progress.failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace gpushim::gpu

int main(int count, char** arguments) {
  const auto recipes = gpushim::gpu::recipes_named(count > 1 ? arguments[1] : "");
  if (count > 2 || recipes.empty()) {
    std::cerr << "usage: gpu_instructions [PART OF A CASE'S NAME, such as cvt.rn.bf16]\n";
    return 2;
  }
  // Thousands of modules that never come again would push the user's own out of the driver's cache.
  setenv("CUDA_CACHE_DISABLE", "1", 0);
  std::cout << std::unitbuf;
  return gpushim::gpu::run_all(recipes);
}
