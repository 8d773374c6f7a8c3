#include "plan/methods/lifter.hpp"

#include "plan/methods/closed_kernels.hpp"
#include "sass/lift.hpp"

namespace gpushim::plan {
namespace {

// nvdisasm's memory, and the lifter's, grow with the code of one run.
constexpr std::size_t kMostCodeInBatch = 1 << 20;

// What one run of nvdisasm led to.
struct LiftedText {
  std::string text;
  ptx::Module module;
  std::map<std::string, ptx::Outcome, std::less<>> kernels;
};

Result<std::unique_ptr<LiftedText>> lift_to_text(const sass::Module& module, const sass::Part& part,
                                                 Tools& tools) {
  auto lifted = sass::lift(module, part, [&](std::string_view code) {
    return tools.list_instructions(code, module.arch);
  });
  if (!lifted) return lifted.error();
  auto made = std::make_unique<LiftedText>();
  made->text = std::move(lifted->ptx);
  auto read = ptx::read_module(made->text);
  if (!read) return make_error("its lifted PTX cannot be read: {}", read.error().message);
  made->module = *std::move(read);
  for (const ptx::Outcome& kernel : lifted->kernels) made->kernels.emplace(kernel.name, kernel);
  return made;
}

// `lifted` may have other parts too.
Result<Translation> lower_lifted(const LiftedText& lifted, const sass::Module& module,
                                 const sass::Part& part, const image::Image& image,
                                 ptx::Target target, Tools& tools) {
  ptx::Part wanted;
  std::vector<ptx::Outcome> refused;
  for (const std::size_t index : part.kernels) {
    const std::string name(module.kernels[index].name);
    if (const ptx::Outcome& outcome = lifted.kernels.at(name); outcome.refusal) {
      refused.push_back(outcome);
    } else if (lifted.module.kernel(name) != nullptr) {
      wanted.kernels.push_back(*lifted.module.id_of(name));
    } else {
      return make_error("its lifted PTX lacks {}", demangle(name));
    }
  }
  for (const std::size_t index : part.variables) {
    if (const auto id = lifted.module.id_of(module.variables[index].name))
      wanted.variables.push_back(*id);
  }
  auto lowered = ptx::lower_part(lifted.module, wanted, target);
  if (!lowered) return lowered.error();
  for (ptx::Outcome& kernel : lowered->kernels)
    kernel.families |= lifted.kernels.at(kernel.name).families;
  std::ranges::copy(refused, std::back_inserter(lowered->kernels));
  return Translation{.entry = {image, image::Kind::kPtx, lowered->target, lowered->version,
                               std::move(lowered->text)},
                     .kernels = std::move(lowered->kernels),
                     .source_sm = module.virtual_sm != 0 ? module.virtual_sm : module.arch.sm,
                     .disassemblers = refused.empty() ? "" : tools.disassemblers()};
}

Result<Translation> lift_alone(const sass::Module& module, const sass::Part& part,
                               const image::Image& image, ptx::Target target, Tools& tools) {
  const auto lifted = lift_to_text(module, part, tools);
  if (!lifted) return lifted.error();
  return lower_lifted(**lifted, module, part, image, target, tools);
}

std::vector<std::string> kernels_of(const sass::Module& module) {
  std::vector<std::string> names;
  names.reserve(module.kernels.size());
  for (const sass::Kernel& kernel : module.kernels) names.emplace_back(kernel.name);
  return names;
}

sass::Part joined(const sass::Module& module, std::span<const std::size_t> parts) {
  sass::Part all;
  for (const std::size_t part : parts) {
    std::ranges::copy(module.parts[part].kernels, std::back_inserter(all.kernels));
    std::ranges::copy(module.parts[part].variables, std::back_inserter(all.variables));
  }
  return all;
}

}  // namespace

struct Lifter::Cubin {
  std::string unpacked;  // empty if the image is not compressed
  sass::Module module;
};

Result<std::shared_ptr<const Lifter::Cubin>> Lifter::cubin() {
  std::shared_ptr<const Cubin> held = cubin_.lock();
  if (!held) {
    auto fresh = std::make_shared<Cubin>();
    const bool packed = image_.compression != image::Compression::kNone;
    auto unpacked = packed ? image::unpack(image_) : std::string();
    if (!unpacked) return unpacked.error();
    fresh->unpacked = *std::move(unpacked);
    auto module = sass::read_module(packed ? Bytes(fresh->unpacked) : image_.payload);
    if (!module) return module.error();
    if (module->arch.sm != image_.arch.sm) {
      return make_error("its machine code for {} is really for {}", image_.arch.text(),
                        module->arch.text());
    }
    if (const auto library = closed_library_with(kernels_of(*module)); !library.empty()) {
      return make_error(
          "this code is from NVIDIA's {}, whose licence forbids lifting it. Use a build with a "
          "release of that library that supports this GPU.",
          library);
    }
    fresh->module = *std::move(module);
    cubin_ = held = std::move(fresh);
  }
  tools_.keep_in_memory(held, image_.unpacked_size);
  return held;
}

Result<Contents> Lifter::contents() {
  const auto held = cubin();
  if (!held) return held.error();
  const sass::Module& module = (*held)->module;
  Contents contents{.part_count = module.parts.size(), .kernels = kernels_of(module)};
  for (std::size_t part = 0; part < module.parts.size(); ++part) {
    for (const std::size_t index : module.parts[part].kernels)
      contents.part_of.emplace(module.kernels[index].name, part);
    for (const std::size_t index : module.parts[part].variables)
      contents.part_of.emplace(module.variables[index].name, part);
  }
  contents.has_managed_variables =
      std::ranges::any_of(module.variables, &sass::Variable::is_managed);
  return contents;
}

// The part, and then the expected ones after it: those before it have been in the cache.
std::vector<std::size_t> Lifter::batch_for(const Cubin& cubin, std::size_t part) {
  std::size_t code = 0;
  const auto fits = [&](std::size_t one) {
    for (const std::size_t index : cubin.module.parts.at(one).kernels)
      code += cubin.module.kernels[index].code.bytes.size();
    return code <= kMostCodeInBatch;
  };
  std::vector<std::size_t> batch{part};
  expected_.erase(part);
  for (bool has_room = fits(part); has_room && !expected_.empty();) {
    auto next = expected_.upper_bound(part);
    if (next == expected_.end()) --next;
    has_room = fits(*next);
    if (has_room) batch.push_back(expected_.extract(next).value());
  }
  return batch;
}

Result<Translation> Lifter::lift(std::optional<std::size_t> part) {
  if (part && ahead_.contains(*part)) return std::move(ahead_.extract(*part).mapped());
  const auto held = cubin();
  if (!held) return held.error();
  const sass::Module& module = (*held)->module;
  if (!part) return lift_alone(module, sass::whole(module), image_, target_, tools_);

  const std::vector<std::size_t> batch = batch_for(**held, *part);
  const auto lifted = lift_to_text(module, joined(module, batch), tools_);
  if (!lifted) {
    // Another kernel may be what nvdisasm cannot read.
    return batch.size() > 1 ? lift_alone(module, module.parts[*part], image_, target_, tools_)
                            : lifted.error();
  }
  const auto lower = [&](std::size_t one) {
    return lower_lifted(**lifted, module, module.parts[one], image_, target_, tools_);
  };
  for (const std::size_t other : std::span(batch).subspan(1)) {
    if (auto made = lower(other)) ahead_.emplace(other, *std::move(made));
  }
  return lower(*part);
}

Result<Translation> Lifter::lift_kernel(const std::string& name, ptx::Accesses accesses) {
  const auto held = cubin();
  if (!held) return held.error();
  const sass::Module& module = (*held)->module;
  for (const sass::Part& part : module.parts) {
    for (const std::size_t index : part.kernels) {
      if (module.kernels[index].name == name)
        return lift_alone(module, {{index}, part.variables}, image_,
                          {target_.sm, target_.max_ptx, accesses}, tools_);
    }
  }
  return make_error("the module has no kernel named {}", printable(name));
}

}  // namespace gpushim::plan
