#include "interp/program.hpp"

#include "base/text.hpp"
#include "interp/function.hpp"
#include "interp/grid.hpp"
#include "interp/image.hpp"

namespace simgpu::interp {
namespace {

class LoadedProgram final : public Program {
 public:
  LoadedProgram(std::span<const std::string> units, int sm, Memory& memory) : image_(sm, memory) {
    image_.load(units);
  }

  std::span<const Kernel> kernels() const override { return image_.kernels(); }

  std::optional<Range> variable(std::string_view name) const override {
    for (const Unit& unit : image_.units()) {
      const auto found = unit.symbols.find(name);
      const Variable* variable = found == unit.symbols.end() ? nullptr : found->second.variable;
      if (variable && variable->address != 0) {
        return Range{variable->address, variable->declaration.bytes()};
      }
    }
    return std::nullopt;
  }

  std::optional<Fault> run(std::size_t kernel, const Launch& launch) override {
    return run_grid(image_, image_.layout(kernel), launch);
  }

  std::vector<std::string> unknown_instructions() override {
    std::vector<std::string> result;
    for (const Unit& unit : image_.units()) {
      for (const Function& function : unit.functions) {
        if (!function.defined) continue;
        try {
          const std::vector<std::string>& undecoded = code_of(image_, function).undecoded;
          result.insert(result.end(), undecoded.begin(), undecoded.end());
        } catch (const BadPtx& error) {
          result.push_back(error.message);
        }
      }
    }
    return result;
  }

 private:
  Image image_;
};

}  // namespace

gpushim::Result<std::unique_ptr<Program>> Program::load(std::span<const std::string> units, int sm,
                                                        Memory& memory) {
  try {
    return std::unique_ptr<Program>(std::make_unique<LoadedProgram>(units, sm, memory));
  } catch (const BadPtx& error) {
    return gpushim::Error{error.message};
  }
}

}  // namespace simgpu::interp
