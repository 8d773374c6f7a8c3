#include "plan/methods/translator.hpp"

#include "base/text.hpp"
#include "image/relabel.hpp"
#include "plan/releases.hpp"
#include "sass/lift.hpp"

namespace gpushim::plan {
namespace {

// Machine code that is not lifted cannot be cut up.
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

Result<Translation> translation_of(const image::Image& image, Result<ptx::Lowered> lowered) {
  if (!lowered) return lowered.error();
  return Translation{.entry = {image, image::Kind::kPtx, lowered->target, lowered->version,
                               std::move(lowered->text)},
                     .kernels = std::move(lowered->kernels),
                     .families = lowered->families};
}

template <typename T>
Result<T> through_cache(Translator& translator, const std::string& what, bool runs_program,
                        const std::function<Result<T>()>& make) {
  if (!translator.tools->has_cache()) return make();
  Result<T> result = Error{};
  const auto take = [&](std::string_view record) {
    T found{};
    if (!decode(record, found)) return false;
    if constexpr (std::same_as<T, Translation>) {
      if (!found.disassemblers.empty() && found.disassemblers != translator.tools->disassemblers())
        return false;
      found.entry.original = translator.image;
      found.cached = true;
    }
    result = std::move(found);
    return true;
  };
  translator.tools->find_or_make(translator.image, {what, runs_program, take, [&] {
                                                      result = make();
                                                      return result ? std::optional(encode(*result))
                                                                    : std::nullopt;
                                                    }});
  return result;
}

}  // namespace

struct Translator::Parsed {
  std::string text;
  ptx::Module module;
  ptx::Parts parts;
};

Translator::Translator(image::Image from, Target to, std::shared_ptr<Tools> with,
                       std::vector<std::string> options)
    : image(std::move(from)),
      target(to),
      tools(std::move(with)),
      jit_options(std::move(options)),
      lifter(image, {target.sm, max_ptx(target.driver)}, *tools) {}

Translator::~Translator() = default;

Result<const Translator::Parsed*> Translator::parsed() {
  if (parsed_) return parsed_.get();
  auto text = image::unpack(image);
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
  auto found = through_cache<Contents>(*this, "contents", false, [&] {
    if (image.kind != image::Kind::kCubin) return contents_of_ptx();
    return sass::can_lift(image.arch) ? lifter.contents() : contents_of_cubin(image);
  });
  if (!found) return found.error();
  return &contents_.emplace(*std::move(found));
}

Result<Translation> Translator::cached(const std::string& what, Selection selection,
                                       bool runs_program,
                                       const std::function<Result<Translation>()>& make) {
  const std::string part = selection.part ? fmt::format("part {}", *selection.part) : "whole";
  return through_cache(*this, fmt::format("{}, {} for sm_{}", what, part, target.sm), runs_program,
                       make);
}

Result<Translation> Translator::lower(Selection selection, std::optional<Version> cuda) {
  const Version release = cuda.value_or(target.driver);
  return cached("PTX for CUDA " + release.text(), selection, false, [&]() -> Result<Translation> {
    const auto source = parsed();
    if (!source) return source.error();
    const ptx::Module& module = (*source)->module;
    const ptx::Target wanted{target.sm, max_ptx(release)};
    return translation_of(
        image, selection.part
                   ? ptx::lower_part(module, (*source)->parts.all.at(*selection.part), wanted)
                   : ptx::lower_module(module, wanted));
  });
}

Result<Translation> Translator::lower_kernel(const std::string& name, ptx::Accesses accesses) {
  const auto source = parsed();
  if (!source) return source.error();
  return translation_of(image, ptx::lower_kernel((*source)->module, name,
                                                 {target.sm, max_ptx(target.driver), accesses}));
}

}  // namespace gpushim::plan
