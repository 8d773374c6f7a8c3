// Code that the driver refuses, loaded in each way by a process under the shim.
#include <array>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "cache/failed_checks.hpp"
#include "checks/code.hpp"
#include "checks/cuda.hpp"
#include "checks/samples.hpp"

#include "plan/names.hpp"
#include "toolchain/subprocess.hpp"

namespace gpushim::checks {
namespace {

struct Loadable {
  std::string bytes;
  CUjitInputType kind = CU_JIT_INPUT_FATBINARY;
  bool is_lowered = false;  // it has through_bf16 and cannot_run
};

class FileInMemory {
 public:
  explicit FileInMemory(std::string_view content) : file_(toolchain::memory_file()) {
    if (!file_ || !write_all(*file_, content))
      throw Skipped(system_error("cannot make a file").message);
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", *file_); }

 private:
  Descriptor file_;
};

constexpr std::string_view kWays[] = {
    "cuModuleLoad",      "cuModuleLoadData",      "cuModuleLoadDataEx", "cuModuleLoadFatBinary",
    "cuLibraryLoadData", "cuLibraryLoadFromFile", "cuLinkAddData",      "cuLinkAddFile"};

void* load_by(const std::string& way, const Loadable& code) {
  const FileInMemory file(code.bytes);
  const std::string path = file.path();
  const char* const source =
      way.ends_with("File") || way == "cuModuleLoad" ? path.c_str() : code.bytes.c_str();
  if (way.starts_with("cuLibrary"))
    return made_by(way.c_str(), source, nullptr, nullptr, 0U, nullptr, nullptr, 0U);
  if (way == "cuModuleLoadDataEx") return made_by(way.c_str(), source, 0U, nullptr, nullptr);
  if (way.starts_with("cuModule")) return made_by(way.c_str(), source);
  const std::string cubin = linked([&](void* state) {
    if (way == "cuLinkAddFile")
      return call("cuLinkAddFile_v2", state, code.kind, source, 0U, nullptr, nullptr);
    call("cuLinkAddData_v2", state, code.kind, source, code.bytes.size(), "selftest", 0U, nullptr,
         nullptr);
  });
  return made_by("cuModuleLoadData", cubin.data());
}

bool is_refused(const std::function<void()>& action) try {
  action();
  return false;
} catch (const DriverError&) {
  return true;
}

void try_way(const std::string& way, const Loadable& code) {
  const bool is_library = way.starts_with("cuLibrary");
  const Owned loaded(load_by(way, code), is_library ? "cuLibraryUnload" : "cuModuleUnload");
  const auto run = [&](const char* kernel, int value) {
    const char* look_up = is_library ? "cuLibraryGetKernel" : "cuModuleGetFunction";
    return result_of(made_by(look_up, *loaded, kernel), value);
  };
  run("raise_bias", 20);
  expect_result("a sum with a variable that another kernel set", run("twice_plus_bias", 1), 27);
  if (!code.is_lowered) return;
  expect_result("259 as bf16", run("through_bf16", 259), 260);
  if (!is_refused([&] { run("cannot_run", 0); }))
    throw WrongResult("a kernel that this GPU cannot run was launched with success");
}

// The library is first used, and so repaired, while the stream is being captured.
void try_in_capture(const Loadable& code) {
  const Owned library(load_by("cuLibraryLoadData", code), "cuLibraryUnload");
  const Buffer out(sizeof(int));
  void* const address = *out;
  const int value = 10;
  run_as_graph([&](void* stream) {
    launch(made_by("cuLibraryGetKernel", *library, "twice_plus_bias"), 1, 1, {&address, &value},
           stream);
  });
  expect_result("2 * 10 + 5", out.content()[0], 25);
}

// Only its own GPU takes it.
Sample locked_sample(const Machine& machine) {
  const bool is_hopper = machine.gpu.sm == 90;
  Sample sample = bias_sample({8, 6}, {is_hopper ? 100 : 90, Arch::Lock::kArch});
  sample.kernels += sample_kernel("through_bf16",
                                  "cvt.rn.f32.s32 %f0, %value; cvt.rn.bf16.f32 %h, %f0;\n"
                                  "cvt.f32.bf16 %f0, %h; cvt.rzi.s32.f32 %result, %f0;");
  sample.kernels += sample_kernel(
      "cannot_run",
      fmt::format("{}; mov.u32 %result, 1;",
                  is_hopper ? "tcgen05.wait::ld.sync.aligned" : "wgmma.fence.sync.aligned"));
  return sample;
}

// Before sm_70 or driver 12.1 these go through device memory.
void try_large_parameters(const Machine& machine, Finding&) {
  std::array<int, 1250> words{};
  words.back() = 42;
  Sample sample = locked_sample(machine);
  sample.kernels = R"(.visible .entry run(.param .u64 out, .param .align 4 .b8 words[5000])
{
.reg .b32 %word; .reg .b64 %out;
ld.param.u32 %word, [words+4996]; ld.param.u64 %out, [out]; st.u32 [%out], %word;
ret;
}
)";
  const Owned module = load_module(sample.fat_binary().data());
  const Buffer out(sizeof(int));
  void* const address = *out;
  launch(kernel_in(module), 1, 1, {&address, &words});
  expect_result("the last of 5,000 bytes of arguments", out.content()[0], words.back());
}

// Each thread writes words of its block's own all over the memory, and counts those of another
// thread that it then finds there. There are far more blocks than slabs, so those change hands.
void try_spilled_memory(const Machine& machine, Finding&) {
  constexpr int kThreads = 128, kWordsEach = 8, kStride = 96;
  constexpr unsigned kBytes = kThreads * kWordsEach * kStride;
  const unsigned blocks = machine.is_simulated() ? 4 : 4096;
  const std::string body =
      fmt::format(R"(
.reg .b32 %own, %other, %mark;
mov.u32 %r0, %tid.x; mov.u32 %r1, tile; mov.u32 %mark, %ctaid.x; mul.lo.u32 %mark, %mark, {bytes};
mad.lo.u32 %own, %r0, {stride}, %r1; sub.u32 %r0, {last}, %r0; mad.lo.u32 %other, %r0, {stride}, %r1;
add.u32 %r3, %r1, {bytes}; mov.u32 %result, 0;
write:
add.u32 %r0, %own, %mark; st.shared.u32 [%own], %r0;
add.u32 %own, %own, {row}; setp.lt.u32 %p, %own, %r3; @%p bra write;
bar.sync 0;
read:
ld.shared.u32 %r0, [%other]; sub.u32 %r0, %r0, %mark; setp.eq.u32 %p, %r0, %other;
@%p add.u32 %result, %result, 1;
add.u32 %other, %other, {row}; setp.lt.u32 %p, %other, %r3; @%p bra read;
red.global.add.u32 [%out], %result;
ret;)",
                  fmt::arg("bytes", kBytes), fmt::arg("stride", kStride),
                  fmt::arg("last", kThreads - 1), fmt::arg("row", kThreads * kStride));
  const Sample sample{
      {7, 0}, {80}, ".extern .shared .align 16 .b8 tile[];\n" + sample_kernel("run", body)};
  const Owned module = load_module(sample.fat_binary().data());
  void* const kernel = kernel_in(module);
  call("cuFuncSetAttribute", kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kBytes);
  const Buffer out(sizeof(int));
  void* const address = *out;
  launch(kernel, blocks, kThreads, {&address, &blocks}, nullptr, kBytes);
  const auto count = out.content();
  expect_result("the count of words that were read as written",
                matrix_cases::get_bits(count, 0, 32), blocks * kThreads * kWordsEach);
}

Loadable others_machine_code(const Machine& machine, bool line_info) {
  const int source = usual_source(machine);
  if (!line_info) require_nvdisasm(source, machine);
  return {machine_code_for(bias_sample({6, 3}, {50}).ptx(), {source, line_info}),
          CU_JIT_INPUT_CUBIN};
}

struct Repair {
  plan::Method method;
  plan::Method rival;  // that could serve the code in its place
  Loadable (*code)(const Machine&);
  bool is_fat = true;
};

constexpr Repair kRepairs[] = {
    {plan::method::kLowerVersion, plan::method::kCompile,
     [](const Machine& machine) {
       return Loadable{too_new_sample(machine.gpu.sm, machine.driver).fat_binary()};
     }},
    {plan::method::kLowerTarget, plan::method::kCompile,
     [](const Machine& machine) {
       return Loadable{.bytes = locked_sample(machine).fat_binary(), .is_lowered = true};
     }},
    {plan::method::kRecoverPtx, plan::method::kLift,
     [](const Machine& machine) { return others_machine_code(machine, true); }, false},
    {plan::method::kLift, plan::method::kRecoverPtx,
     [](const Machine& machine) { return others_machine_code(machine, false); }, false},
};

}  // namespace

Checks loading_checks() {
  Checks checks;
  for (const Repair& repair : kRepairs) {
    // Each has a process of its own, since a repair fixes the capability for the rest of one.
    const Process process{true,
                          {{"GPUSHIM_SKIP", fmt::format("method={}", repair.rival)},
                           {cache::kSelftestVariable, std::string(repair.method)}}};
    const auto add = [&](std::string_view how, std::function<void(const Machine&, Finding&)> work) {
      checks.push_back(simple_check(repair.method, fmt::format("{} {}", repair.method, how),
                                    std::move(work), process));
    };
    // Made once, since a link that comes after a repair would leave the shim's record in it.
    const auto code = [&repair,
                       made = std::make_shared<std::optional<Loadable>>()](const Machine& machine) {
      if (!*made) *made = repair.code(machine);
      return **made;
    };
    for (const std::string_view way : kWays) {
      if (way == "cuModuleLoadFatBinary" && !repair.is_fat) continue;
      add(fmt::format("by {}", way), [code, way](const Machine& machine, Finding&) {
        try_way(std::string(way), code(machine));
      });
    }
    add("during a capture",
        [code](const Machine& machine, Finding&) { try_in_capture(code(machine)); });
    if (repair.method == plan::method::kLowerTarget)
      add("with large arguments", try_large_parameters);
  }
  // A P100 has 48 KiB, so half of the memory is in a slab on every GPU.
  checks.push_back(simple_check(plan::method::kSpillShared, "spill-shared with 96 KiB",
                                try_spilled_memory, {true, {{"GPUSHIM_PRETEND", "sm_60"}}}));
  return checks;
}

}  // namespace gpushim::checks
