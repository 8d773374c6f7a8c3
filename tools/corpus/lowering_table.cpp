// Lowers every kernel of one library for some GPUs, and has ptxas judge the result. Prints JSON.
// tools/corpus/lowering is its command line.
#include <map>
#include <set>
#include <unordered_set>

#include "common/output.hpp"
#include "common/parallel.hpp"
#include "common/progress.hpp"
#include "corpus/corpus.hpp"
#include "ptx/stub.hpp"

namespace gpushim::corpus {
namespace {

using command::Json;
using ptx::SymbolId;

// Which of a module's kernels ptxas is given.
struct Choice {
  std::map<int, std::vector<SymbolId>> covering;  // by GPU; each has an opcode not met before
  std::vector<SymbolId> compiled;
};

struct Request {
  std::string ptxas;
  std::string parse;  // "all" or "covering"
  std::vector<int> gpus;
  std::size_t compiled = 0;
  unsigned seed = 0;
};

// Counts by their paths in the JSON, such as "/60/kept".
using Counts = std::map<std::string, std::size_t>;

struct Tally {
  Counts counts;
  std::vector<Json> refused;
  std::vector<Json> faults;
};

// For each opcode, the GPUs for which a chosen kernel has it.
using Coverage = std::map<std::string, std::set<int>, std::less<>>;

// A refused kernel never reaches ptxas, so it covers nothing.
void cover(const ptx::Module& module, SymbolId kernel, const std::vector<int>& gpus,
           Coverage& coverage, Choice& choice) {
  std::unordered_set<std::string_view> opcodes;
  each_opcode(module, kernel, [&](std::string_view opcode) { opcodes.insert(opcode); });
  std::vector<std::set<int>*> covered;
  covered.reserve(opcodes.size());
  for (const std::string_view opcode : opcodes) covered.push_back(&coverage[std::string(opcode)]);
  for (const int sm : gpus) {
    if (std::ranges::all_of(covered, [&](const auto* one) { return one->contains(sm); })) continue;
    if (is_refused(must(ptx::lower_part(module, {{kernel}}, target_for(sm))))) continue;
    choice.covering[sm].push_back(kernel);
    for (std::set<int>* one : covered) one->insert(sm);
  }
}

std::vector<Choice> choose(const std::vector<Source>& sources, const Request& request,
                           Counts& counts) {
  std::vector<Choice> choices(sources.size());
  std::vector<std::pair<std::size_t, SymbolId>> working;
  Coverage coverage;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    const Parsed parsed(sources[index]);
    for (const SymbolId kernel : parsed.module.kernels) {
      if (!ptx::is_stub(parsed.module, kernel)) working.emplace_back(index, kernel);
      cover(parsed.module, kernel, request.gpus, coverage, choices[index]);
    }
    counts["/kernels"] += parsed.module.kernels.size();
    counts["/bytes"] += parsed.text.size();
  }
  for (const std::size_t pick : sample(working.size(), request.compiled, request.seed))
    choices[working[pick].first].compiled.push_back(working[pick].second);
  counts["/modules"] = sources.size();
  counts["/opcodes"] = coverage.size();
  return choices;
}

void count_outcomes(const ptx::Lowered& lowered, int sm, Tally& tally) {
  for (const ptx::Outcome& kernel : lowered.kernels) {
    ++tally.counts[fmt::format("/gpus/sm_{}{}", sm,
                               kernel.refusal ? "/refused"
                               : kernel.stub  ? "/stubs"
                                              : "/kept")];
    if (!kernel.refusal) continue;
    tally.refused.push_back(
        {{"sm", sm}, {"name", kernel.name}, {"instruction", kernel.refusal->instruction}});
  }
}

void judge(const Request& request, const ptx::Lowered& lowered, bool compile, Tally& tally) {
  const auto present = [](const ptx::Outcome& kernel) { return !kernel.refusal; };
  const auto first = std::ranges::find_if(lowered.kernels, present);
  if (first == lowered.kernels.end()) return;
  const int sm = lowered.target.sm;
  const auto finished =
      run_ptxas(request.ptxas, fmt::format("{}{}", compile ? "sm_" : "compute_", sm), lowered.text);
  if (finished.failure.empty()) {
    tally.counts[fmt::format("/gpus/sm_{}{}", sm, compile ? "/compiled" : "/parsed")] +=
        std::ranges::count_if(lowered.kernels, present);
  } else {
    tally.faults.push_back(
        {{"sm", sm}, {"first_kernel", first->name}, {"log", finished.log.substr(0, 1000)}});
  }
}

Tally survey(const Source& source, const Choice& choice, const Request& request) {
  Tally tally;
  const Parsed parsed(source);
  for (const int sm : request.gpus) {
    const auto slice = [&](std::vector<SymbolId> kernels) {
      return must(ptx::lower_part(parsed.module, {std::move(kernels)}, target_for(sm)));
    };
    const ptx::Lowered whole = must(ptx::lower_module(parsed.module, target_for(sm)));
    count_outcomes(whole, sm, tally);
    if (request.parse == "all") {
      judge(request, whole, false, tally);
    } else if (choice.covering.contains(sm)) {
      judge(request, slice(choice.covering.at(sm)), false, tally);
    }
    for (const SymbolId kernel : choice.compiled) judge(request, slice({kernel}), true, tally);
  }
  return tally;
}

Json table_for(const Json& order) {
  const Request request{order.at("ptxas"), order.at("parse"), order.at("gpus"), order.at("compile"),
                        order.at("seed")};
  const Library library(order.at("library"));
  std::vector<Source> sources;
  std::size_t bytes = 0;
  for (const std::size_t pick : sample(library.sources.size(), order.at("modules"), request.seed))
    bytes += sources.emplace_back(library.sources[pick]).ptx.unpacked_size;

  command::Progress progress(bytes);
  Counts counts;
  const auto choices = choose(sources, request, counts);
  std::vector<Tally> tallies(sources.size());
  command::in_parallel(sources.size(), order.at("jobs"), [&](std::size_t index) {
    tallies[index] = survey(sources[index], choices[index], request);
    progress.advance(sources[index].ptx.unpacked_size);
  });

  Json table = {{"refused", Json::array()}, {"faults", Json::array()}};
  for (const Tally& tally : tallies) {
    for (const auto& [path, count] : tally.counts) counts[path] += count;
    for (const Json& one : tally.refused) table["refused"].push_back(one);
    for (const Json& one : tally.faults) table["faults"].push_back(one);
  }
  for (const auto& [path, count] : counts) table[Json::json_pointer(path)] = count;
  return table;
}

}  // namespace
}  // namespace gpushim::corpus

int main(int argc, char** argv) try {
  using namespace gpushim;
  if (argc != 2) throw std::runtime_error("run tools/corpus/lowering instead");
  command::print_json(corpus::table_for(command::Json::parse(argv[1])));
} catch (const std::exception& error) {
  std::fprintf(stderr, "lowering_table: %s\n", error.what());
  return 2;
}
