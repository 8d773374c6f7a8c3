#include "lower.hpp"

#include <fcntl.h>

#include <filesystem>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "common/output.hpp"
#include "common/status.hpp"
#include "common/targets.hpp"
#include "image/container.hpp"
#include "image/elf.hpp"
#include "image/kernel_names.hpp"
#include "plan/explain.hpp"
#include "plan/kernel_plan.hpp"
#include "plan/methods/method.hpp"
#include "plan/module_plan.hpp"
#include "plan/origin.hpp"
#include "sass/lift.hpp"
#include "toolchain/disassembler.hpp"
#include "toolchain/system_tools.hpp"

namespace gpushim::command {
namespace {

// By its name in the code, or as C++ writes it, with or without its parameters.
Result<std::string> kernel_named(const std::vector<std::string>& names, const std::string& wanted) {
  if (std::ranges::count(names, wanted) > 0) return wanted;
  std::vector<std::string> matches;
  for (const std::string& name : names) {
    if (std::ranges::count(image::aliases_of(name), wanted) > 0) matches.push_back(name);
  }
  if (matches.size() == 1) return matches.front();
  if (matches.empty())
    return make_error("no kernel is named {}. Without --kernel, --json lists them all", wanted);
  return make_error("several kernels are named {}: {}", wanted, join(matches, ", "));
}

Result<ptx::Lowered> lowered_from_ptx(std::string_view text, const std::string& kernel,
                                      ptx::Target target) {
  const auto module = ptx::read_module(text);
  if (!module) return module.error();
  if (kernel.empty()) return ptx::lower_module(*module, target);
  std::vector<std::string> names;
  for (const ptx::SymbolId id : module->kernels) names.emplace_back(module->symbols[id].name);
  const auto name = kernel_named(names, kernel);
  if (!name) return name.error();
  return ptx::lower_kernel(*module, *name, target);
}

Result<ptx::Lowered> lowered_from_cubin(const image::Image& cubin, const std::string& kernel,
                                        ptx::Target target, const toolchain::Places& places) {
  toolchain::SystemTools tools(places);
  plan::Lifter lifter(cubin, target, tools);
  const auto contents = lifter.contents();
  if (!contents) return contents.error();
  const auto name = kernel.empty() ? std::string() : kernel_named(contents->kernels, kernel);
  if (!name) return name.error();
  auto made = kernel.empty() ? lifter.lift(std::nullopt) : lifter.lift_kernel(*name);
  if (!made) return made.error();
  return ptx::Lowered{std::move(made->entry.content), made->entry.arch, made->entry.ptx_version,
                      std::move(made->kernels)};
}

// The image that the shim would start from. Where it would run machine code that cannot be read
// here, or has no repair, the nearest that gives PTX.
Result<image::Image> source_in(image::Container container, const plan::Machine& machine) {
  const auto gives_ptx = [](const image::Image& image) {
    return image.kind == image::Kind::kPtx ||
           (image.kind == image::Kind::kCubin && sass::can_lift(image.arch));
  };
  const auto is_unreadable = [&](const image::Image& image) {
    return image.kind == image::Kind::kCubin && !machine.has_disassembler(image.arch.sm);
  };
  const auto planned = plan::plan_for(container, machine, {}).image;
  if (planned && gives_ptx(*planned) && !is_unreadable(*planned)) return *planned;
  const std::string contents = plan::contents_words(container.images);
  std::erase_if(container.images, std::not_fn(gives_ptx));
  if (container.images.empty())
    return make_error("it has {}. gpushim cannot lift that machine code", contents);
  return std::ranges::min(container.images, {}, [&](const image::Image& image) {
    return std::tuple(is_unreadable(image), plan::distance_to(image, machine), image.kind);
  });
}

Result<ptx::Lowered> lowered_from(const LowerOptions& options, Bytes input, plan::Target machine) {
  const ptx::Target target{machine.sm, plan::max_ptx(machine.driver)};
  if (plan::is_nvidia_library(options.input))
    return Error{"this is one of NVIDIA's libraries, which gpushim does not rewrite"};
  if (input.size() > image::kLargestImage) return Error{"the file is larger than 2 GB"};
  if (image::claimed_size(input) == 0)
    return lowered_from_ptx(input.text(), options.kernel, target);
  if (const auto elf = image::is_elf(input) ? image::read_elf(input) : Error{};
      elf && elf->header.e_machine != image::kCudaMachine) {
    return Error{
        "this is a program or a library, which may have many modules. `cuobjdump -xelf all` and "
        "`cuobjdump -xptx all` extract them"};
  }
  const auto container = image::read_container(input);
  if (!container) return container.error();
  const toolchain::Places places{.libraries = trace::read_settings().libraries};
  const auto source =
      source_in(*container,
                {machine.sm, machine.driver, {}, toolchain::disassembler_check(places.libraries)});
  if (!source) return source.error();
  if (source->kind == image::Kind::kCubin)
    return lowered_from_cubin(*source, options.kernel, target, places);
  const auto text = image::unpack(*source);
  return text ? lowered_from_ptx(*text, options.kernel, target) : text.error();
}

// By renaming, so that a full disk does not cost the old file, which may be the input.
std::optional<Error> write_text(const std::string& path, const std::string& text) {
  const Descriptor old(path == "-" ? dup(STDOUT_FILENO) : open(path.c_str(), O_WRONLY));
  if (!old && errno != ENOENT) return system_error(path);
  struct stat status{};
  if (old) fstat(*old, &status);
  if (path == "-" || (old && !S_ISREG(status.st_mode)))
    return write_all(*old, text) ? std::nullopt : std::optional(system_error(path));

  const std::string target = old ? std::filesystem::canonical(path).string() : path;
  const std::string draft = fmt::format("{}.{}", target, getpid());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, DEFFILEMODE));
  if (!file) return system_error(path);
  if (old) fchmod(*file, status.st_mode & ACCESSPERMS);
  if (write_all(*file, text) && fsync(*file) == 0 && rename(draft.c_str(), target.c_str()) == 0)
    return std::nullopt;
  Error error = system_error(path);
  unlink(draft.c_str());
  return error;
}

Json json_of(const std::vector<ptx::Outcome>& outcomes) {
  Json list = Json::array();
  for (const ptx::Outcome& outcome : outcomes) list.push_back(command::json_of(outcome));
  return list;
}

std::size_t count_refused(const ptx::Lowered& lowered) {
  return std::ranges::count_if(lowered.kernels,
                               [](const auto& kernel) { return kernel.refusal.has_value(); });
}

void print_words(const ptx::Lowered& lowered, const std::string& output) {
  std::FILE* to = output == "-" ? stderr : stdout;
  const plan::Plan plan{.image = image::Image{.arch = lowered.target},
                        .methods = {plan::method::kLowerTarget}};
  std::size_t stubs = 0;
  for (const ptx::Outcome& kernel : lowered.kernels) {
    const plan::KernelPlan treatment = plan_kernel(plan, kernel.name, &kernel);
    if (treatment.left_out) {
      print_line("refused " + refusal_words(kernel), to);
    } else if (!treatment.refusal.empty()) {
      print_line(fmt::format("stub    {}: it does no work in this PTX", demangle(kernel.name)), to);
      ++stubs;
    } else if (kernel.static_shared_bytes != 0) {
      print_line(fmt::format("changed {}: it declares too much shared memory, and traps unless "
                             "gpushim lowers it as the program runs",
                             demangle(kernel.name)),
                 to);
    } else if (!kernel.parameter_block.empty()) {
      print_line(fmt::format("changed {}: it reads its parameters from device memory, and traps "
                             "unless gpushim lowers it as the program runs",
                             demangle(kernel.name)),
                 to);
    }
  }
  for (const ptx::Outcome& symbol : lowered.refused_symbols)
    print_line("refused " + refusal_words(symbol), to);
  const std::size_t refused = count_refused(lowered);
  print_line(
      fmt::format("{}PTX {} for {}, {} kept, {}, {} refused", output == "-" ? "" : output + ": ",
                  lowered.version.text(), lowered.target.text(),
                  counted(lowered.kernels.size() - refused - stubs, "kernel"),
                  counted(stubs, "stub"), refused),
      to);
}

}  // namespace

int lower(const LowerOptions& options) {
  const auto gpu = gpu_named(options.gpu);
  if (!gpu) return give_up(gpu.error());
  const auto driver = driver_named(options.driver);
  if (!driver) return give_up(driver.error());
  if (options.json && options.output == "-")
    return give_up({"--json and -o - would both write to standard output"});
  const auto file = map_file(options.input);
  if (!file) return give_up(file.error());
  const auto lowered = lowered_from(options, file->bytes, {*gpu, *driver});
  if (!lowered) return give_up({fmt::format("{}: {}", options.input, lowered.error().message)});
  if (const auto error = write_text(options.output, lowered->text)) return give_up(*error);

  if (options.json) {
    print_json({{"input", options.input},
                {"output", options.output},
                {"target", lowered->target.text()},
                {"ptx_version", lowered->version.text()},
                {"kernels", json_of(lowered->kernels)},
                {"refused_symbols", json_of(lowered->refused_symbols)}});
  } else {
    print_words(*lowered, options.output);
  }
  return count_refused(*lowered) == 0 && lowered->refused_symbols.empty() ? kFine : kFailed;
}

}  // namespace gpushim::command
