#include "repair/sibling.hpp"

#include <algorithm>

#include "image/relabel.hpp"
#include "plan/sibling.hpp"
#include "repair/compiler.hpp"
#include "repair/subprocess.hpp"

namespace gpushim::repair {
namespace {

// By function. It has a key for each function that was listed.
using Findings = std::unordered_map<std::string_view, std::optional<ptx::Refusal>>;

// `symbols` is a list such as "18,19", or empty for all functions.
Result<std::string> disassemble(const std::string& nvdisasm, std::string_view cubin,
                                const std::string& symbols = {}) {
  std::vector<std::string> command = {nvdisasm, "--print-code", "--no-dataflow", kInputPath};
  if (!symbols.empty()) command.insert(command.end(), {"--cuda-function-index", symbols});
  auto done = run_subprocess(command, cubin, trace::settings().compile_patience);
  if (!done) return done.error();
  // The status is lost if the program reaps every child, so the words count too.
  for (const std::string_view complaint : {"nvdisasm fatal", "nvdisasm error"}) {
    if (const std::size_t at = done->log.find(complaint); at != std::string::npos)
      return Error{std::string(first_line(std::string_view(done->log).substr(at)))};
  }
  if (!done->failure.empty()) return Error{cat(nvdisasm, ' ', done->failure)};
  return std::move(done->log);
}

// From "/*0088*/  { @!P0 IDP.4A.U8.U8 R8, R9, R0, R11 ;". Empty for a line of another kind.
std::string_view instruction_in(std::string_view line) {
  if (!line.starts_with("/*")) return {};
  const auto words = split(line, ' ');
  const auto name =
      std::ranges::find_if(words, [](auto word) { return word[0] >= 'A' && word[0] <= 'Z'; });
  return name != words.end() ? *name : "";
}

Findings findings_in(std::string_view listing, int gpu) {
  constexpr std::string_view kLabel = ".text.";
  Findings findings;
  std::string_view function;
  for (const std::string_view whole_line : split(listing, '\n')) {
    const std::string_view line = trim(whole_line);
    if (line.starts_with(kLabel) && line.ends_with(':'))
      function = line.substr(kLabel.size(), line.size() - kLabel.size() - 1);
    const std::string_view instruction = instruction_in(line);
    if (instruction.empty()) continue;
    auto& refusal = findings[function];
    if (auto reason = refusal ? std::nullopt : plan::missing_from(gpu, instruction))
      refusal = {std::string(instruction), *std::move(reason)};
  }
  return findings;
}

struct Listing {
  std::string nvdisasm;
  std::string text;
};

// No one nvdisasm reads every architecture: that of CUDA 13 has dropped Pascal.
Result<Listing> listing_of(std::string_view cubin, Arch arch,
                           const std::vector<std::string>& folders) {
  std::string complaint;
  for (const std::string& nvdisasm : find_programs("nvdisasm", folders)) {
    auto text = disassemble(nvdisasm, cubin);
    if (text) return Listing{nvdisasm, *std::move(text)};
    complaint = cat(" (", text.error().message, ')');
  }
  return Error{cat("found no nvdisasm that can check machine code for ", arch.text(), complaint,
                   ". Put the folder of one from CUDA 12.9 or, for sm_75 and later, from the "
                   "program's own CUDA in GPUSHIM_LIBRARIES.")};
}

std::optional<ptx::Refusal> refusal_of(const image::CubinFunction& function,
                                       const Findings& findings, int gpu) {
  const auto found = findings.find(function.name);
  if (found == findings.end()) return ptx::Refusal{"machine code", "nvdisasm did not list it"};
  if (function.shared_bytes <= plan::most_shared_bytes(gpu)) return found->second;
  return ptx::Refusal{".shared", cat("it has ", function.shared_bytes, " bytes, and sm_", gpu,
                                     " allows ", plan::most_shared_bytes(gpu))};
}

}  // namespace

Result<Translation> relabel_sibling(const image::Image& image, int gpu,
                                    const std::vector<std::string>& folders) {
  const auto cubin = image::unpack(image);
  const auto code = cubin ? image::read_cubin_code(Bytes(*cubin)) : cubin.error();
  auto relabelled = code ? image::relabel(*cubin, gpu) : code.error();
  if (!relabelled) return relabelled.error();
  Translation made{
      .entry = {image, image::Kind::kCubin, {gpu, image.arch.lock}, {}, *std::move(relabelled)},
      .source_sm = code->virtual_sm};
  if (code->functions.empty()) return made;

  const auto listing = listing_of(*cubin, image.arch, folders);
  if (!listing) return listing.error();
  const Findings findings = findings_in(listing->text, gpu);
  std::vector<std::string> fit;
  for (const image::CubinFunction& function : code->functions) {
    auto refusal = refusal_of(function, findings, gpu);
    // Only a launch from the host passes through the shim.
    if (refusal && (!function.is_kernel || code->launches_kernels)) {
      return Error{cat("any of its kernels might reach ", demangle(std::string(function.name)),
                       ", which cannot run: ", refusal->instruction, ": ", refusal->reason)};
    }
    if (!refusal) fit.push_back(cat(function.symbol));
    if (function.is_kernel) made.kernels.push_back({std::string(function.name), refusal});
  }
  if (fit.empty()) return made;

  // The list of what the sibling alone has may be short, so the rest must decode as this GPU's.
  const auto check = disassemble(listing->nvdisasm, made.entry.content,
                                 fit.size() < code->functions.size() ? join(fit, ",") : "");
  if (!check) return Error{cat("its code is not valid for sm_", gpu, ": ", check.error().message)};
  return made;
}

}  // namespace gpushim::repair
