#include "plan/methods/sibling.hpp"

#include <array>

#include "base/text.hpp"
#include "image/relabel.hpp"
#include "plan/methods/method.hpp"

// Some GPUs' machine code is encoded like that of the model just below them, which has a little
// less. NVIDIA promises only the other direction.
namespace gpushim::plan {
namespace {

// Each pair has the same limits on registers and threads.
struct Pair {
  int gpu;
  int sibling;
  std::uint64_t most_shared_bytes;  // from sm_80, with the kilobyte that the system reserves
  std::string_view extra;           // all that the PTX manual gives the sibling alone
  std::string_view marks;           // the parts of an instruction's name that show it
};

constexpr auto kPairs = std::to_array<Pair>({
    {60, 61, 48 << 10, "dp4a and dp2a", "IDP"},
    {86, 89, 100 << 10, "8-bit floats", "QMMA E4M3 E5M2"},
    {120, 121, 100 << 10, "", ""},
});

const Pair* pair_of(int gpu) {
  const auto* pair = std::ranges::find(kPairs, gpu, &Pair::gpu);
  return pair != kPairs.end() ? pair : nullptr;
}

image::Container siblings_code(const image::Container& container, const Machine& machine) {
  const Pair* pair = machine.allowed.cubin ? pair_of(machine.sm) : nullptr;
  image::Container best;
  for (const image::Image& image : container.images) {
    if (pair == nullptr || image.kind != image::Kind::kCubin || image.arch.sm != pair->sibling ||
        too_new(image, machine.driver))
      continue;
    if (best.images.empty() || image.arch > best.images[0].arch) best.images = {image};
  }
  return best;
}

// Why this GPU cannot run its sibling's instruction, such as "IDP.4A.S8.S8". Unset if it can.
std::optional<std::string> missing_from(int gpu, std::string_view instruction) {
  const Pair& pair = *pair_of(gpu);
  for (const std::string_view mark : split(pair.marks, ' ')) {
    if (instruction.find(mark) != std::string_view::npos)
      return fmt::format("sm_{} lacks the {} of sm_{}", gpu, pair.extra, pair.sibling);
  }
  return std::nullopt;
}

// By function. It has a key for each function that was listed.
using Findings = std::unordered_map<std::string_view, std::optional<ptx::Refusal>>;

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
    if (auto reason = refusal ? std::nullopt : missing_from(gpu, instruction))
      refusal = {std::string(instruction), *std::move(reason)};
  }
  return findings;
}

std::optional<ptx::Refusal> refusal_of(const image::CubinFunction& function,
                                       const Findings& findings, int gpu) {
  const auto found = findings.find(function.name);
  if (found == findings.end()) return ptx::Refusal{"machine code", "nvdisasm did not list it"};
  if (function.shared_bytes <= pair_of(gpu)->most_shared_bytes) return found->second;
  return ptx::Refusal{
      ".shared", fmt::format("it has {} bytes, and sm_{} allows {}", function.shared_bytes, gpu,
                             pair_of(gpu)->most_shared_bytes)};
}

Result<Translation> relabel_sibling(const image::Image& image, int gpu, Tools& tools) {
  const auto cubin = image::unpack(image);
  const auto code = cubin ? image::read_cubin_code(Bytes(*cubin)) : cubin.error();
  auto relabelled = code ? image::relabel(*cubin, gpu) : code.error();
  if (!relabelled) return relabelled.error();
  Translation made{
      .entry = {image, image::Kind::kCubin, {gpu, image.arch.lock}, {}, *std::move(relabelled)},
      .source_sm = code->virtual_sm};
  if (code->functions.empty()) return made;

  const auto listing = tools.disassemble(*cubin, image.arch, "");
  if (!listing) return listing.error();
  const Findings findings = findings_in(*listing, gpu);
  std::vector<std::string> fit;
  for (const image::CubinFunction& function : code->functions) {
    auto refusal = refusal_of(function, findings, gpu);
    // Only a launch from the host passes through the shim.
    if (refusal && (!function.is_kernel || code->launches_kernels)) {
      return make_error("any of its kernels might reach {}, which cannot run: {}: {}",
                        demangle(std::string(function.name)), refusal->instruction,
                        refusal->reason);
    }
    if (!refusal) fit.push_back(fmt::to_string(function.symbol));
    if (function.is_kernel) made.kernels.push_back({std::string(function.name), refusal});
  }
  if (fit.empty()) return made;

  // The list of what the sibling alone has may be short, so the rest must decode as this GPU's.
  const auto check = tools.disassemble(made.entry.content, made.entry.arch,
                                       fit.size() < code->functions.size() ? join(fit, ",") : "");
  if (!check) return make_error("its code is not valid for sm_{}: {}", gpu, check.error().message);
  return made;
}

bool is_siblings_cubin(const image::Image& image, int sm) {
  const Pair* pair = pair_of(sm);
  return image.kind == image::Kind::kCubin && pair != nullptr && image.arch.sm == pair->sibling;
}

}  // namespace

std::optional<int> sibling_of(int gpu) {
  const Pair* pair = pair_of(gpu);
  return pair != nullptr ? std::optional(pair->sibling) : std::nullopt;
}

extern constinit const MethodRow kSiblingRow{
    .name = method::kSibling,
    .find_code = siblings_code,
    .is_needed = [](const Plan& plan, const image::Container&,
                    const Machine& machine) { return is_siblings_cubin(*plan.image, machine.sm); },
    .make = [](const Plan& plan, Translator& translator,
               Selection) -> std::optional<Result<Translation>> {
      const int sm = translator.target.sm;
      if (!plan.uses(method::kSibling)) return std::nullopt;
      return translator.cached("relabelled cubin", {}, true, [&] {
        return relabel_sibling(translator.image, sm, *translator.tools);
      });
    },
    .caveat =
        "It runs a sibling's machine code, relabelled. NVIDIA does not promise that this works, "
        "and no such hardware has confirmed it: check the results."};

}  // namespace gpushim::plan
