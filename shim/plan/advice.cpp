#include "plan/advice.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "base/arch.hpp"
#include "plan/releases.hpp"

namespace gpushim::plan {
namespace {

// The releases from `first` to `last` of one project, all built alike.
struct Build {
  std::string_view project;
  std::string_view first;
  std::string_view last;
  Version least_driver;
  std::string_view gpus;     // that it has machine code for; empty if the command compiles it
  std::string_view command;  // with {version}, {cuda} and {sm} to fill in
  std::string_view cuda;
};

// The local version makes pip replace another build of the same release.
constexpr std::string_view kTorch =
    "pip install torch=={version}+{cuda} --index-url https://download.pytorch.org/whl/{cuda}";
constexpr std::string_view kCondaTorch =
    "conda install -c conda-forge 'pytorch={version}={cuda}_*'";
constexpr std::string_view kPaddle =
    "pip install --force-reinstall paddlepaddle-gpu=={version} "
    "-i https://www.paddlepaddle.org.cn/packages/stable/{cuda}/";
constexpr std::string_view kVllm =
    "pip install vllm=={version}+{cuda} --extra-index-url https://wheels.vllm.ai/{version}/{cuda} "
    "--extra-index-url https://download.pytorch.org/whl/{cuda}";
constexpr std::string_view kToHopper = "50 60 70 75 80 86 90";
constexpr std::string_view kFromTuring = "75 80 86 90 100 120";
constexpr std::string_view kToBlackwell = "50 60 70 75 80 86 90 100 120";

// Checked on 2026-12-25, for x86-64 Linux. Of two builds of one release, the earlier row is chosen.
constexpr auto kBuilds = std::to_array<Build>({
    // pytorch/pytorch: the CUDA support matrix in RELEASE.md, and .ci/manywheel/build_cuda.sh.
    {"torch", "2.6.0", "2.13.0", {12, 0}, kToHopper, kTorch, "cu126"},
    {"torch", "2.5.0", "2.5.1", {12, 0}, kToHopper, kTorch, "cu124"},
    {"torch", "2.5.0", "2.6.0", {11, 0}, kToHopper, kTorch, "cu118"},
    {"torch", "2.7.0", "2.11.0", {12, 0}, kFromTuring, kTorch, "cu128"},
    {"torch", "2.9.0", "2.13.0", {13, 0}, kFromTuring, kTorch, "cu130"},
    // Read from the packages.
    {"conda pytorch", "2.10.0", "2.10.0", {12, 0}, kToBlackwell, kCondaTorch, "cuda129"},
    {"conda pytorch", "2.5.1", "2.5.1", {12, 0}, kToHopper, kCondaTorch, "cuda126"},
    // The list that this build prints, in PaddlePaddle/Paddle issue 74088.
    {"paddlepaddle-gpu", "3.0.0", "3.0.0", {11, 0}, "60 61 70 75 80 86", kPaddle, "cu118"},
    // Paddle's table of architectures, and PaddleOCR's guides to installing and to Blackwell.
    {"paddlepaddle-gpu", "3.0.0", "3.0.0", {12, 4}, "90", kPaddle, "cu126"},
    {"paddlepaddle-gpu", "3.2.1", "3.2.1", {12, 9}, "120", kPaddle, "cu129"},
    // vLLM's installation guides of 0.21 and 0.9, and vllm-project/vllm issues 43847 and 44335.
    {"vllm", "0.21.0", "0.25.1", {12, 8}, kFromTuring, kVllm, "cu129"},
    {"vllm", "0.9.0", "0.9.0", {12, 0}, "70", "pip install vllm=={version}"},
    // ggml-org/llama.cpp: docs/build.md. llama-cpp-python passes CMAKE_ARGS on to that build.
    {.project = "llama.cpp",
     .command = "cmake -B build -DGGML_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES={sm} && "
                "cmake --build build --config Release"},
    {.project = "llama-cpp-python",
     .command = "CMAKE_ARGS=\"-DGGML_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES={sm}\" "
                "pip install --force-reinstall --no-cache-dir llama-cpp-python"},
    // Read from the packages. libraries.cpp has NVIDIA's wheels.
    {"conda libcudnn",
     "9.10.2.21",
     "9.10.2.21",
     {12, 0},
     kToBlackwell,
     "conda install -c conda-forge libcudnn={version} 'cuda-version=12.*'"},
    {"conda libcublas",
     "12.9.2.10",
     "12.9.2.10",
     {12, 0},
     kToBlackwell,
     "conda install -c conda-forge libcublas={version}"},
});

std::string project_of(std::string_view file, const std::optional<Package>& package) {
  // Other programs bring ggml along, and are not built with llama.cpp's command.
  if (!package) return file_name(file).starts_with("libggml-cuda") ? "llama.cpp" : "";
  if (package->manager == "pip" || package->name == "llama.cpp") return package->name;
  return fmt::format("conda {}", package->name == "libtorch" ? "pytorch" : package->name);
}

// "2.10.0+cu128" is {2, 10, 0}.
std::vector<int> numbers_of(std::string_view version) {
  std::vector<int> numbers;
  for (const std::string_view part : split(version.substr(0, version.find('+')), '.')) {
    const auto number = parse_number<int>(part);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

bool fits(const Build& build, int sm, Version driver) {
  if (build.gpus.empty()) return sm != 0;
  return driver >= build.least_driver &&
         (sm == 0 || std::ranges::any_of(split(build.gpus, ' '), [&](std::string_view gpu) {
            return Arch::parse(gpu)->cubin_runs_on(sm);
          }));
}

// The least change: the installed release, else the next newer one, else the newest older one.
struct Choice {
  const Build* build;
  std::string version;
  std::tuple<int, std::vector<int>> distance;
};

Choice choice_of(const Build& build, std::string_view installed) {
  const std::vector<int> have = numbers_of(installed);
  if (have < numbers_of(build.first))
    return {&build, std::string(build.first), {1, numbers_of(build.first)}};
  std::vector<int> last = numbers_of(build.last);
  if (have > last) {
    for (int& number : last) number = -number;
    return {&build, std::string(build.last), {2, last}};
  }
  // The suffix of a nightly or a rebuilt release is not in the index.
  std::vector<std::string> parts(have.size());
  std::ranges::transform(have, parts.begin(), [](int number) { return fmt::to_string(number); });
  return {&build, join(parts, "."), {0, {}}};
}

void fill_in(std::string& text, std::string_view name, std::string_view value) {
  for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at))
    text.replace(at, name.size(), value);
}

std::optional<Choice> choose(std::string_view file, const std::optional<Package>& package, int sm,
                             Version driver) {
  const std::string project = project_of(file, package);
  const std::string installed = package ? package->version : "";
  std::optional<Choice> best;
  for (const Build& build : kBuilds) {
    if (build.project != project || !fits(build, sm, driver)) continue;
    Choice choice = choice_of(build, installed);
    // The installed build fits, so the trouble is not the choice of build.
    if (installed == fmt::format("{}+{}", choice.version, build.cuda)) return std::nullopt;
    if (!best || choice.distance < best->distance) best = std::move(choice);
  }
  return best;
}

std::string command_of(const Choice& choice, int sm) {
  std::string command(choice.build->command);
  fill_in(command, "{version}", choice.version);
  fill_in(command, "{cuda}", choice.build->cuda);
  fill_in(command, "{sm}", fmt::to_string(sm));
  return command;
}

}  // namespace

std::string Package::text() const { return fmt::format("{} {} ({})", name, version, manager); }

bool has_build(std::string_view file, const std::optional<Package>& package, int sm,
               Version driver) {
  return choose(file, package, sm, driver).has_value();
}

std::optional<Version> first_driver_with_build(std::string_view file,
                                               const std::optional<Package>& package, int sm) {
  std::optional<Version> first;
  for (const Build& build : kBuilds) {
    if (!build.gpus.empty() && has_build(file, package, sm, build.least_driver))
      first = std::min(build.least_driver, first.value_or(build.least_driver));
  }
  return first;
}

std::string install_advice(std::string_view file, const std::optional<Package>& package, int sm,
                           Version driver, std::string_view otherwise) {
  const std::string origin = package ? fmt::format("It comes with {}. ", package->text()) : "";
  const auto choice = choose(file, package, sm, driver);
  if (!choice) return fmt::format("{}{}", origin, otherwise);
  const int toolkit = sm < kFirstGpuOfCuda13 ? std::min(driver.major, 12) : driver.major;
  // Before the driver has started, nothing tells which GPU it has.
  const std::string range = sm == 0 ? fmt::format(", for sm_{}", choice->build->gpus) : "";
  return fmt::format("{}{}: `{}`.", origin,
                     choice->build->gpus.empty()
                         ? fmt::format("Build it from source, with a CUDA {} toolkit", toolkit)
                         : "Install a build that fits" + range,
                     command_of(*choice, sm));
}

}  // namespace gpushim::plan
