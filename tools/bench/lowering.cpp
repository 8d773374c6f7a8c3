// What lowering costs, on a library that has machine code for old GPUs beside its PTX.
// docs/internals/lowering-results.md explains each figure.
#include "lowering.hpp"

#include <cstdio>

#include "ptx/stub.hpp"

namespace gpushim::bench {
namespace {

constexpr std::pair<std::string_view, void (*)(const Bench&)> kSections[] = {
    {"rewriter", measure_rewriter},
    {"cache", measure_cache},
    {"launch", measure_first_launch},
    {"code", measure_machine_code},
};

std::vector<Module> modules_of(const corpus::Library& library) {
  std::vector<Module> modules;
  for (const corpus::Source& source : library.sources) {
    const corpus::Parsed parsed(source);
    Module module{&source, parsed.module.kernels.size()};
    for (const ptx::SymbolId id : parsed.module.kernels) {
      if (ptx::is_stub(parsed.module, id)) continue;
      const bool has_mma = std::ranges::any_of(ptx::slice(parsed.module, {&id, 1}), [&](auto one) {
        const std::string_view body = parsed.module.symbols[one].body();
        return body.find("mma.sync") != body.npos || body.find("mma.sp") != body.npos;
      });
      module.working.push_back({std::string(parsed.module.symbols[id].name), has_mma});
    }
    if (!module.working.empty()) modules.push_back(std::move(module));
  }
  if (modules.empty()) throw std::runtime_error("the library's PTX has no kernel that does work");
  std::ranges::stable_sort(modules, {},
                           [](const Module& one) { return one.source->ptx.unpacked_size; });
  return modules;
}

int run(const std::vector<std::string>& words) {
  Bench bench{.sample = 20};
  std::vector<void (*)(const Bench&)> chosen;
  bool understood = words.size() >= 2;
  for (std::size_t i = 2; i < words.size(); ++i) {
    const auto* section =
        std::ranges::find_if(kSections, [&](auto one) { return one.first == words[i]; });
    if (section != std::end(kSections)) {
      chosen.push_back(section->second);
    } else {
      bench.sample = parse_number<std::size_t>(words[i]).value_or(0);
      understood = understood && bench.sample > 0;
    }
  }
  if (!understood) {
    throw std::runtime_error(
        "usage: bench_lowering LIBRARY PTXAS [rewriter] [cache] [launch] [code] [SAMPLE_SIZE]");
  }
  const corpus::Library library(words[0]);
  bench.ptxas = words[1];
  bench.modules = modules_of(library);
  for (const auto& [name, measure] : kSections) {
    if (chosen.empty() || std::ranges::count(chosen, measure) > 0) measure(bench);
  }
  return 0;
}

}  // namespace
}  // namespace gpushim::bench

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  return gpushim::bench::run({argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_lowering: %s\n", error.what());
  return 2;
}
