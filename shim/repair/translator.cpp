#include "repair/translator.hpp"

#include <algorithm>

#include "plan/releases.hpp"

namespace gpushim::repair {

struct Translator::Parsed {
  std::string text;
  ptx::Module module;
  ptx::Parts parts;
};

Translator::Translator(const image::Image& image, Target target, Places places)
    : image_(image), target_(target), places_(std::move(places)) {}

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

Result<const Contents*> Translator::contents() {
  if (contents_) return &*contents_;
  const auto source = parsed();
  if (!source) return source.error();
  const ptx::Module& module = (*source)->module;
  Contents contents{.part_count = (*source)->parts.all.size()};
  for (const ptx::SymbolId id : module.kernels)
    contents.kernels.emplace_back(module.symbols[id].name);
  for (const auto& [name, part] : (*source)->parts.numbers) contents.part_of.emplace(name, part);
  contents.has_managed_variables = std::ranges::any_of(module.symbols, &ptx::Symbol::managed);
  return &contents_.emplace(std::move(contents));
}

Result<Translation> Translator::lower(Selection selection) {
  const auto source = parsed();
  if (!source) return source.error();
  const ptx::Module& module = (*source)->module;
  const ptx::Target target{target_.sm, plan::max_ptx(target_.driver)};
  auto lowered = selection.part
                     ? ptx::lower_part(module, (*source)->parts.all.at(*selection.part), target)
                     : ptx::lower_module(module, target);
  if (!lowered) return lowered.error();
  return Translation{
      {image_, image::Kind::kPtx, lowered->target, lowered->version, std::move(lowered->text)},
      std::move(lowered->kernels)};
}

Result<Translation> Translator::compile(Selection) {
  return Error{"gpushim does not use compilers other than the driver's"};
}

}  // namespace gpushim::repair
