#include <array>

#include "common/output.hpp"
#include "common/terminal.hpp"
#include "inspect/matrix.hpp"
#include "inspect/print.hpp"
#include "plan/releases.hpp"

namespace gpushim::command::inspection {
namespace {

constexpr std::size_t kIndent = sizeof "repairable ";

void print_verdict(Verdict verdict, std::string_view text) {
  constexpr std::array kColours = {Colour::kGreen, Colour::kYellow, Colour::kRed, Colour::kRed};
  print_labelled(verdict_name(verdict), kColours.at(static_cast<std::size_t>(verdict)), text,
                 kIndent);
}

void print_heading(const NamedMachine& named) {
  const plan::Machine& machine = named.machine;
  const std::string gpu = machine.sm == kGpuOfEachFile ? "the newest GPU of each file"
                          : named.gpu_name == "GPU"
                              ? fmt::format("sm_{}", machine.sm)
                              : fmt::format("{} (sm_{})", named.gpu_name, machine.sm);
  const std::string heading =
      fmt::format("On {} with {}:", gpu, plan::driver_words(machine.driver));
  std::printf("\n%s\n", painted(heading, Colour::kBold).c_str());
  if (named.driver_assumed) print_wrapped("That driver is assumed. --driver names another.");
  const auto first = plan::first_release_with_gpu(machine.sm);
  if (first && machine.driver < *first)
    print_wrapped(
        fmt::format("This GPU needs {} or later to start at all.", plan::driver_words(*first)));
  const Version last = plan::newest_driver_for(machine.sm);
  if (first && machine.sm < plan::kFirstGpuOfCuda13 && machine.driver > last)
    print_wrapped(
        fmt::format("This GPU needs {} or earlier to start at all.", plan::driver_words(last)));
}

void print_refusals(const Judgement& judgement) {
  constexpr std::size_t kMostListed = 5;
  constexpr std::size_t kLongestName = 60;
  const auto& refused = judgement.refused;
  if (refused.empty()) return;
  print_wrapped(
      fmt::format("Left out: {} of {}{}", refused.size(), counted(*judgement.kernels, "kernel"),
                  refused.size() > kMostListed ? ", which --json lists. Among them:" : ":"),
      kIndent);
  for (const ptx::Outcome& kernel :
       std::span(refused).first(std::min(refused.size(), kMostListed))) {
    std::string name = demangle(kernel.name);
    if (name.size() > kLongestName) name.replace(kLongestName, std::string::npos, "...");
    print_wrapped(
        fmt::format("{}: {}: {}", name, kernel.refusal->instruction, kernel.refusal->reason),
        kIndent + 2);
  }
}

void print_trouble(const Judgement& judgement, const std::string& name) {
  print_verdict(judgement.verdict, name);
  const plan::Diagnosis& diagnosis = judgement.diagnosis;
  print_wrapped(diagnosis.message, kIndent);
  if (judgement.verdict != Verdict::kFails && !judgement.methods.empty()) {
    const std::vector<std::string> methods(judgement.methods.begin(), judgement.methods.end());
    print_wrapped(fmt::format("gpushim run repairs {}it by {}.",
                              judgement.verdict == Verdict::kPartly ? "part of " : "",
                              join(methods, " and ")),
                  kIndent);
  }
  if (judgement.failing > 0 && judgement.running + judgement.repaired > 0) {
    const std::size_t all = judgement.running + judgement.repaired + judgement.failing;
    print_wrapped(
        fmt::format("Left out: {} of {} with kernels.", judgement.failing, counted(all, "module")),
        kIndent);
  }
  print_refusals(judgement);
  if (!judgement.emulated.empty()) {
    const std::vector<std::string> emulated(judgement.emulated.begin(), judgement.emulated.end());
    print_wrapped(fmt::format("It emulates {}, far below native speed.", join(emulated, ", ")),
                  kIndent);
  }
  if (!diagnosis.not_repaired.empty())
    print_wrapped("Not repaired: " + diagnosis.not_repaired, kIndent);
}

// The files of one package share their advice, which is given once, after the last of them.
void print_machine(const Survey& survey, const std::vector<std::string>& names, std::size_t index) {
  constexpr std::size_t kMostNamed = 6;
  std::vector<std::string> running;
  std::map<std::string, std::vector<std::size_t>> by_advice;
  for (std::size_t file = 0; file < names.size(); ++file) {
    const Judgement& judgement = survey.files[file].judgements[index];
    if (judgement.verdict == Verdict::kRuns) {
      running.push_back(names[file]);
    } else {
      by_advice[judgement.diagnosis.advice].push_back(file);
    }
  }
  if (!running.empty()) {
    print_verdict(Verdict::kRuns, running.size() > kMostNamed ? counted(running.size(), "file")
                                                              : join(running, ", "));
  }
  std::set<std::string> said;
  const auto print_notes = [&](std::size_t file) {
    for (const std::string& note : survey.files[file].judgements[index].notes) {
      if (said.insert(note).second) print_labelled("  note", Colour::kPlain, note, kIndent);
    }
  };
  for (std::size_t file = 0; file < names.size(); ++file) {
    if (survey.files[file].judgements[index].verdict == Verdict::kRuns) print_notes(file);
  }
  for (const auto& [advice, files] : by_advice) {
    for (const std::size_t file : files) {
      print_trouble(survey.files[file].judgements[index], names[file]);
      print_notes(file);
    }
    print_labelled("  advice", Colour::kBold, advice, kIndent);
  }
}

}  // namespace

void print_as_words(const Survey& survey, const Question& question) {
  if (survey.files.empty()) {
    if (survey.problems.empty()) print_wrapped("No file there has CUDA device code.");
    return;
  }
  const std::vector<std::string> names = short_names(survey.files);
  print_matrix(survey.files, names);
  if (std::ranges::all_of(survey.files, [](const File& file) { return file.modules == 0; })) {
    print_wrapped(
        "No device code here. If kernels come from a library, inspect that or its folder.");
  }
  for (std::size_t index = 0; index < question.machines.size(); ++index) {
    print_heading(question.machines[index]);
    print_machine(survey, names, index);
  }
  if (question.machines.empty())
    print_wrapped("No GPU was found here. For a verdict, name one: --gpu sm_60 --driver 12.4");
}

}  // namespace gpushim::command::inspection
