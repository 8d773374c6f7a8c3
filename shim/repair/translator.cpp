#include "repair/translator.hpp"

#include <algorithm>

#include "image/relabel.hpp"
#include "plan/releases.hpp"
#include "repair/compiler.hpp"
#include "repair/records.hpp"
#include "repair/sibling.hpp"

namespace gpushim::repair {
namespace {

// How long to wait for a process that is lowering the same code. It may have been stopped.
constexpr std::chrono::seconds kLongestLowering(20);

std::string words_for(Selection selection, Target target) {
  return cat(selection.part ? cat("part ", *selection.part) : "whole", " for sm_", target.sm, ' ',
             target.driver.text());
}

// Machine code cannot be cut up.
Result<Contents> contents_of_cubin(const image::Image& image) {
  const auto cubin = image::unpack(image);
  const auto code = cubin ? image::read_cubin_code(Bytes(*cubin)) : cubin.error();
  if (!code) return code.error();
  Contents contents{.part_count = 1, .has_managed_variables = code->has_managed_variables};
  for (const image::CubinFunction& function : code->functions) {
    if (function.is_kernel) contents.part_of[contents.kernels.emplace_back(function.name)] = 0;
  }
  return contents;
}

}  // namespace

std::size_t refusals_in(const Translation& translation) {
  return std::ranges::count_if(translation.kernels,
                               [](const auto& kernel) { return kernel.refusal.has_value(); });
}

Places places_in(const trace::Settings& settings) {
  return {settings.cache, settings.libraries, settings.cache_size};
}

struct Translator::Parsed {
  std::string text;
  ptx::Module module;
  ptx::Parts parts;
};

Translator::Translator(const image::Image& image, Target target, Places places,
                       std::vector<std::string> jit_options)
    : image_(image),
      target_(target),
      libraries_(std::move(places.libraries)),
      jit_options_(std::move(jit_options)),
      cache_(std::move(places.cache), places.cache_size) {}

Translator::~Translator() = default;

Result<const Translator::Parsed*> Translator::parsed() {
  if (parsed_) return parsed_.get();
  auto text = image::unpack(image_);
  if (!text) return text.error();
  auto fresh = std::make_unique<Parsed>();
  fresh->text = *std::move(text);
  auto module = ptx::read_module(fresh->text);
  if (!module) return module.error();
  fresh->module = *std::move(module);
  fresh->parts = ptx::cut_into_parts(fresh->module);
  parsed_ = std::move(fresh);
  return parsed_.get();
}

template <typename T, typename Make>
Result<T> Translator::through_cache(const std::string& what, std::chrono::milliseconds patience,
                                    Make make) {
  if (!cache_.is_on()) return make();
  if (identity_.empty()) {
    identity_ = cat(digest_of(image_.payload.text()).text(), ' ',
                    static_cast<int>(image_.compression), ' ', image_.unpacked_size);
  }
  const Digest key = key_for(cat(identity_, ' ', what));
  const auto find = [&]() -> std::optional<T> {
    const auto record = cache_.find(key);
    T found{};
    if (!record || !decode(*record, found)) return std::nullopt;
    if constexpr (std::same_as<T, Translation>) {
      found.entry.original = image_;
      found.cached = true;
    }
    keys_.push_back(key);
    return found;
  };
  if (auto found = find()) return *std::move(found);
  const Turn turn = cache_.take_turn(key, patience);
  if (auto found = find()) return *std::move(found);
  Result<T> made = make();
  if (!made) return made;
  keys_.push_back(key);
  if (const auto error = cache_.store(key, encode(*made))) {
    trace::say("cache", {cat("cannot write to the cache: ", error->message, '.'),
                         "Repairs go on, but each run makes them anew. Set GPUSHIM_CACHE to a "
                         "folder of your own, or to off."});
  }
  return made;
}

Result<Contents> Translator::contents_of_ptx() {
  const auto source = parsed();
  if (!source) return source.error();
  const ptx::Module& module = (*source)->module;
  Contents contents{.part_count = (*source)->parts.all.size()};
  for (const ptx::SymbolId id : module.kernels)
    contents.kernels.emplace_back(module.symbols[id].name);
  for (const auto& [name, part] : (*source)->parts.numbers) contents.part_of.emplace(name, part);
  contents.has_managed_variables = std::ranges::any_of(module.symbols, &ptx::Symbol::managed);
  return contents;
}

Result<const Contents*> Translator::contents() {
  if (contents_) return &*contents_;
  auto found = through_cache<Contents>("contents", kLongestLowering, [&] {
    return image_.kind == image::Kind::kCubin ? contents_of_cubin(image_) : contents_of_ptx();
  });
  if (!found) return found.error();
  return &contents_.emplace(*std::move(found));
}

Result<Translation> Translator::lower_for(Version cuda, Selection selection) {
  const std::string what = "PTX of " + words_for(selection, {target_.sm, cuda});
  return through_cache<Translation>(what, kLongestLowering, [&]() -> Result<Translation> {
    const auto source = parsed();
    if (!source) return source.error();
    const ptx::Module& module = (*source)->module;
    const ptx::Target target{target_.sm, plan::max_ptx(cuda)};
    auto lowered = selection.part
                       ? ptx::lower_part(module, (*source)->parts.all.at(*selection.part), target)
                       : ptx::lower_module(module, target);
    if (!lowered) return lowered.error();
    return Translation{
        {image_, image::Kind::kPtx, lowered->target, lowered->version, std::move(lowered->text)},
        std::move(lowered->kernels)};
  });
}

Result<Translation> Translator::lower(Selection selection) {
  return lower_for(target_.driver, selection);
}

Result<Translation> Translator::relabel() {
  return through_cache<Translation>(
      cat("cubin relabelled for sm_", target_.sm), trace::settings().compile_patience,
      [&] { return relabel_sibling(image_, target_.sm, libraries_); });
}

Result<Translation> Translator::compile(Selection selection) {
  const auto compiler = choose_compiler(find_compilers(libraries_, cache_), target_.sm,
                                        target_.driver, image_.ptx_version);
  if (!compiler) {
    return Error{cat("found no ptxas of CUDA ", target_.driver.major, " for sm_", target_.sm,
                     " that reads newer PTX than the driver")};
  }
  auto options = options_in(image_);
  if (!options) return options.error();
  // The entry of an object has this option even where the driver loads it as a whole program.
  std::erase_if(*options, [](const auto& one) { return one == "-c" || one == "--compile-only"; });
  options->insert(options->end(), jit_options_.begin(), jit_options_.end());
  if (selection.relocatable) options->emplace_back("--compile-only");

  const std::string name = "ptxas " + compiler->build;
  const std::string what =
      cat("cubin of ", words_for(selection, target_), " by ", name, ' ', join(*options, " "));
  return through_cache<Translation>(
      what, trace::settings().compile_patience, [&]() -> Result<Translation> {
        auto lowered = lower_for(compiler->cuda, selection);
        if (!lowered) return lowered;
        // Compiling takes seconds, and most refusals are the GPU's, not the driver's.
        if (const auto refused = refusals_in(*lowered); refused > 0) {
          const auto for_driver = lower(selection);
          if (for_driver && refusals_in(*for_driver) <= refused)
            return Error{cat(name, " can compile no more of its kernels than the driver")};
        }
        const Arch arch{target_.sm, lowered->entry.arch.lock};
        auto cubin = assemble(*compiler, lowered->entry.content, arch, *options);
        if (!cubin) return cubin.error();
        return Translation{{image_, image::Kind::kCubin, arch, {}, *std::move(cubin)},
                           std::move(lowered->kernels),
                           name};
      });
}

}  // namespace gpushim::repair
