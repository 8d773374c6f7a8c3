#include "sass/lift.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "sass/convergence_stack.hpp"
#include "sass/emit/declarations.hpp"
#include "sass/emit/function.hpp"
#include "sass/ir/idioms.hpp"
#include "sass/ir/rewrite.hpp"
#include "sass/names.hpp"
#include "sass/passes/banks.hpp"
#include "sass/passes/division.hpp"
#include "sass/passes/external_calls.hpp"
#include "sass/passes/masks.hpp"
#include "sass/passes/wide_phis.hpp"
#include "sass/translate.hpp"

namespace gpushim::sass {
namespace {

constexpr std::array kLiftedTargets = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89};
constexpr std::uint32_t kLargestStack = 512 << 10;
constexpr std::uint64_t kLargestShared = 64 << 10;

// One that has all that the target can do.
std::string_view version_for(int sm) { return sm < 80 ? "7.8" : "8.4"; }

Result<Program, ptx::Refusal> compile(const Module& module, std::size_t kernel,
                                      const Listed& code) {
  auto flow = find_control_flow(code);
  if (!flow) return flow.error();
  Program program = translate(code, *std::move(flow));
  rewrite(program);
  Windows windows;
  resolve_banks(program, module, kernel, windows);
  resolve_external_calls(program, code.kernel);
  windows.resolve(program);
  rebuild_divisions(program);
  resolve_masks(program);
  join_phis(program);
  rewrite(program, [](Builder& b, const Op& op, Id) { return spell_out(b, op); });
  return program;
}

// That gives the true address, where lifted code wants an offset in its array.
bool cuts_off_window(const Program& program, const Op& op) {
  if (op.code != Code::kAdd || program.ops[op.inputs[0]].code != Code::kSharedArray) return false;
  const Op& offset = program.ops[op.inputs[1]];
  return offset.code == Code::kAnd && program.ops[offset.inputs[1]].number == 0xffffff;
}

// What a kernel needs of the module.
struct Needs {
  std::set<std::size_t> variables;
  bool constants = false;
};

Result<Needs, ptx::Refusal> needs_of(const Program& program, const Module& module, const Part& part,
                                     const Kernel& kernel) {
  Needs needs;
  for (const Block& block : program.blocks) {
    for (const Id id : block.ops) {
      const Op& op = program.ops[id];
      const std::size_t line_end = op.text.find('\n');
      if (op.code == Code::kRefused)
        return ptx::Refusal{op.text.substr(0, line_end), op.text.substr(line_end + 1)};
      if (op.code == Code::kLocalArray && kernel.stack_bytes > kLargestStack)
        return ptx::Refusal{"local memory", "the size of the kernel's stack is not known"};
      if (!is_before_volta(module.arch.sm) && cuts_off_window(program, op))
        return ptx::Refusal{"shared memory", "an address in it is cut out of a generic one"};
      needs.constants |= op.code == Code::kConstantArray;
      if (op.code != Code::kSymbol) continue;
      if (op.number == kNone)
        return ptx::Refusal{demangle(op.text), "only a variable's address can be lifted"};
      if (module.variables[op.number].has_single_instance() &&
          std::ranges::count(part.variables, op.number) == 0)
        return ptx::Refusal{demangle(op.text),
                            "the kernel reaches it in a way that was not foreseen"};
      needs.variables.insert(op.number);
    }
  }
  return needs;
}

Result<std::string, ptx::Refusal> lift_kernel(const Module& module, const Part& part,
                                              std::size_t index, const Listed& code,
                                              std::set<std::size_t>& variables,
                                              ptx::Families& families) {
  if (!is_identifier(code.kernel.name))
    return ptx::Refusal{".entry", "PTX does not allow its name"};
  if (code.kernel.shared_bytes > kLargestShared)
    return ptx::Refusal{".shared", "it has more than a kernel can declare"};
  const auto program = compile(module, index, code);
  const auto needs = program ? needs_of(*program, module, part, code.kernel) : program.error();
  if (!needs) return needs.error();
  if (const auto declared = variable_declarations(module, needs->variables); !declared)
    return ptx::Refusal{".global", declared.error().message};
  families = program->families;
  variables.insert(needs->variables.begin(), needs->variables.end());
  return (needs->constants ? constants_declaration(module, index) : "") +
         write_functions(*program, module, index);
}

}  // namespace

bool can_lift(Arch arch) { return std::ranges::count(kLiftedTargets, arch.sm) > 0; }

Result<Lifted> lift(const Module& module, const Part& part, const Disassemble& disassemble) {
  if (!can_lift(module.arch))
    return make_error("machine code for {} is not lifted", module.arch.text());
  std::string code;
  for (const std::size_t index : part.kernels) append_code(module, module.kernels[index], code);
  const auto listing = code.empty() ? std::string() : disassemble(code);
  if (!listing) return listing.error();
  const std::size_t step = instruction_bytes(module.arch.sm);
  const std::vector<std::string_view> lines = lines_of(*listing, code.size() / step, step);

  Lifted lifted;
  std::set<std::size_t> variables;
  for (const std::size_t index : part.variables) {
    if (variable_declarations(module, {index})) variables.insert(index);
  }
  std::string functions;
  for (std::size_t start = 0; const std::size_t index : part.kernels) {
    const Kernel& kernel = module.kernels[index];
    Listed listed = read_listed(module, kernel, code, start, lines);
    resolve_stack(listed);
    start += listed.kernel.code.bytes.size();
    lifted.kernels.push_back({std::string(kernel.name)});
    const auto text =
        lift_kernel(module, part, index, listed, variables, lifted.kernels.back().families);
    if (text) {
      functions += *text;
    } else {
      lifted.kernels.back().refusal = text.error();
    }
  }
  lifted.ptx = fmt::format(
      ".version {}\n.target {}\n.address_size 64\n\n{}.extern .shared .align 16 .b8 {}[];\n{}\n{}",
      version_for(module.arch.sm), module.arch.text(), external_declarations(functions),
      kDynamicShared, *variable_declarations(module, variables), functions);
  return lifted;
}

Part whole(const Module& module) {
  Part all{std::vector<std::size_t>(module.kernels.size())};
  std::iota(all.kernels.begin(), all.kernels.end(), 0);
  for (std::size_t i = 0; i < module.variables.size(); ++i) {
    if (module.variables[i].has_single_instance()) all.variables.push_back(i);
  }
  return all;
}

}  // namespace gpushim::sass
