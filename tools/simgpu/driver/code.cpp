#include "simgpu/driver/code.hpp"

#include <algorithm>
#include <cstring>

#include "simgpu/images/bytes.hpp"
#include "simgpu/machine/settings.hpp"

namespace simgpu {
namespace {

Resources resources_in(const Cubin& cubin, const std::string& name) {
  Resources resources;
  for (const CubinVariable& variable : cubin.variables) {
    if (variable.constant) resources.constant_bytes += variable.size;
  }
  const auto kernel = std::ranges::find(cubin.kernels, name, &CubinKernel::name);
  if (kernel != cubin.kernels.end()) resources.registers = kernel->registers;
  return resources;
}

void miscompile(std::string& ptx) {
  for (const auto& [old, with] : settings().miscompilations) {
    for (std::size_t at = 0; (at = ptx.find(old, at)) != ptx.npos; at += with.size())
      ptx.replace(at, old.size(), with);
  }
}

auto compile_on_demand(std::shared_ptr<const std::string> ptx, const Gpu& gpu, std::string name) {
  return [ptx = std::move(ptx), &gpu, name = std::move(name),
          known = std::make_shared<std::optional<Resources>>()] {
    if (!*known) *known = resources_in(assemble_kernel(*ptx, gpu, name), name);
    return **known;
  };
}

// ptxas does not always get to judge, and may be newer than the driver.
void check_parameter_size(const interp::Kernel& kernel, const Gpu& gpu) {
  const std::size_t most = gpu.sm >= 70 && settings().driver >= Version{12, 1} ? 32764 : 4096;
  for (const auto& parameter : kernel.parameters) {
    if (parameter.offset + parameter.size <= most) continue;
    fail(CUDA_ERROR_INVALID_PTX,
         fmt::format("{} has more than {} bytes of parameters", kernel.name, most));
  }
}

}  // namespace

Code::Code(const std::vector<Unit>& units, const Context& context) : memory_(context) {
  for (const Unit& unit : units) {
    for (const CubinKernel& kernel : unit.cubin.kernels) {
      kernels_[kernel.name] = {kernel, unit.cubin.arch.sm,
                               [known = resources_in(unit.cubin, kernel.name)] { return known; }};
    }
  }
  if (std::ranges::none_of(units, &std::string::empty, &Unit::ptx)) {
    interpret(units, context.gpu());
    return;
  }
  for (const Unit& unit : units) {
    for (const CubinVariable& variable : unit.cubin.variables) {
      if (variables_.contains(variable.name)) continue;
      const std::uint64_t address = memory_.allocate(variable.size, 1);
      std::memcpy(pointer_to(address), variable.initial.data(), variable.initial.size());
      variables_[variable.name] = {address, variable.size};
    }
  }
}

Code::~Code() {
  for (const auto& [name, range] : variables_) memory_.release(range.begin);
}

void Code::interpret(const std::vector<Unit>& units, const Gpu& gpu) {
  std::vector<std::string> texts;
  for (const Unit& unit : units) {
    texts.push_back(unit.ptx);
    texts.insert(texts.end(), unit.more_ptx.begin(), unit.more_ptx.end());
  }
  for (std::string& text : texts) miscompile(text);
  auto loaded = interp::Program::load(texts, gpu.sm, memory_);
  if (!loaded) {
    warn(fmt::format("the interpreter cannot load this PTX: {}", loaded.error().message));
    fail(CUDA_ERROR_INVALID_PTX, loaded.error().message);
  }
  program_ = std::move(*loaded);

  std::shared_ptr<const std::string> uncompiled;
  if (units.front().only_parsed) uncompiled = std::make_shared<std::string>(std::move(texts[0]));
  decltype(kernels_) runnable;
  for (std::size_t index = 0; index < program_->kernels().size(); ++index) {
    const interp::Kernel& kernel = program_->kernels()[index];
    check_parameter_size(kernel, gpu);
    // The resources are ptxas's to say, where there was one to ask.
    KernelFacts facts = kernels_[kernel.name];
    static_cast<interp::Kernel&>(facts) = kernel;
    if (facts.binary_sm == 0) facts.binary_sm = gpu.sm;
    if (uncompiled) facts.resources = compile_on_demand(uncompiled, gpu, kernel.name);
    facts.index = index;
    runnable[kernel.name] = std::move(facts);
  }
  kernels_ = std::move(runnable);
}

std::optional<interp::Range> Code::variable(const std::string& name) const {
  if (program_) return program_->variable(name);
  const auto found = variables_.find(name);
  if (found == variables_.end()) return std::nullopt;
  return found->second;
}

JitOptions::JitOptions(unsigned count, const CUjit_option* options, void** values) {
  require(count == 0 || (options != nullptr && values != nullptr));
  for (unsigned i = 0; i < count; ++i) {
    const CUjit_option option = options[i];
    const auto number = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(values[i]));
    const bool is_info =
        option == CU_JIT_INFO_LOG_BUFFER || option == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES;
    Log& log = is_info ? info_ : errors_;
    if (option == CU_JIT_INFO_LOG_BUFFER || option == CU_JIT_ERROR_LOG_BUFFER) {
      log.buffer = static_cast<char*>(values[i]);
    } else if (is_info || option == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) {
      log.capacity = number;
      log.size = &values[i];
    } else if (option == CU_JIT_TARGET) {
      target_sm_ = static_cast<int>(number & 0xffff);
    } else if (option == CU_JIT_GENERATE_LINE_INFO) {
      line_info_ = number != 0;
    }
  }
}

void JitOptions::Log::write(std::string_view text) const {
  if (buffer == nullptr || capacity == 0) return;
  const std::size_t length = text.copy(buffer, capacity - 1);
  buffer[length] = '\0';
  *size = reinterpret_cast<void*>(length);
}

void JitOptions::write_logs(std::string_view errors) const {
  info_.write({});
  errors_.write(errors);
}

Image read_image(const char* path) {
  auto bytes = read_file(&at(path));
  require(bytes.has_value(), CUDA_ERROR_FILE_NOT_FOUND);
  return image_of(std::move(*bytes));
}

}  // namespace simgpu
