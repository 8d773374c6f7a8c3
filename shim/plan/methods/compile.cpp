#include "base/text.hpp"
#include "image/ptxas_options.hpp"
#include "plan/methods/method.hpp"

// A cubin from a newer ptxas, which may know an instruction that the rewriter or the driver does
// not.
namespace gpushim::plan {
namespace {

std::optional<Result<Translation>> compile_with_ptxas(const Plan& plan, Translator& translator,
                                                      Selection selection) {
  const image::Image& image = translator.image;
  const Target target = translator.target;
  if (!may_need_rewriting(plan, target.sm, selection)) return std::nullopt;
  const auto compiler = translator.tools->find_ptxas(target, image.ptx_version);
  if (!compiler) {
    return make_error("found no ptxas of CUDA {} for sm_{} that reads newer PTX than the driver",
                      target.driver.major, target.sm);
  }
  auto options = image::options_in(image);
  if (!options) return options.error();
  // The entry of an object has this option even where the driver loads it as a whole program.
  std::erase_if(*options, [](const auto& one) { return one == "-c" || one == "--compile-only"; });
  options->insert(options->end(), translator.jit_options.begin(), translator.jit_options.end());
  if (selection.relocatable) options->emplace_back("--compile-only");

  const std::string name = "ptxas " + compiler->build;
  const std::string what =
      fmt::format("cubin for {} by {} {}", target.driver.text(), name, join(*options, " "));
  return translator.cached(what, selection, true, [&]() -> Result<Translation> {
    auto lowered = translator.lower(selection, compiler->cuda);
    if (!lowered) return lowered;
    // Compiling takes seconds, and most refusals are the GPU's, not the driver's.
    if (const auto refused = refusals_in(*lowered); refused > 0) {
      const auto for_driver = translator.lower(selection);
      if (for_driver && refusals_in(*for_driver) <= refused)
        return make_error("{} can compile no more of its kernels than the driver", name);
    }
    const Arch arch{target.sm, lowered->entry.arch.lock};
    auto cubin = translator.tools->assemble(*compiler, lowered->entry.content, arch, *options);
    if (!cubin) return cubin.error();
    return Translation{.entry = {image, image::Kind::kCubin, arch, {}, *std::move(cubin)},
                       .kernels = std::move(lowered->kernels),
                       .compiler = name,
                       .families = lowered->families};
  });
}

}  // namespace

extern constinit const MethodRow kCompileRow{.name = method::kCompile, .make = compile_with_ptxas};

}  // namespace gpushim::plan
