// What the shim counts on and NVIDIA does not document, tried on the driver alone.
#include <bit>

#include "checks/check.hpp"
#include "checks/cuda.hpp"
#include "checks/samples.hpp"
#include "image/fatbin.hpp"
#include "image/relabel.hpp"
#include "plan/methods/sibling.hpp"

namespace gpushim::checks {
namespace {

Sample plain_sample() { return bias_sample({6, 3}, {50}); }

void expect_sample_runs(const void* image) {
  const Owned module = load_module(image);
  expect_result("2 * 10 + 5", result_of(kernel_in(module, "twice_plus_bias"), 10), 25);
}

// Lane 0 waits for no one, and sums 1 to 32 only if every lane has made each step before the next.
void warps_stay_in_step(const Machine&, Finding&) {
  const Sample sample{{6, 3}, {50}, sample_kernel("run", R"(
.shared .align 4 .b8 sums[128];
mov.u32 %r0, %tid.x; mov.u32 %r1, sums; mad.lo.u32 %r1, %r0, 4, %r1;
add.u32 %result, %r0, 1; st.volatile.shared.u32 [%r1], %result;
again:
setp.ge.u32 %p, %r0, %value; @%p bra next;
mad.lo.u32 %r2, %value, 4, %r1; ld.volatile.shared.u32 %r3, [%r2];
add.u32 %result, %result, %r3; st.volatile.shared.u32 [%r1], %result;
next:
shr.u32 %value, %value, 1; setp.ne.u32 %p, %value, 0; @%p bra again;
shfl.idx.b32 %result, %result, 0, 31;)")};
  const Owned module = load_module(sample.ptx().c_str());
  expect_result("the sum of 1 to 32", result_of(kernel_in(module), 16, 32), 528);
}

void siblings_code_runs(const Machine& machine, Finding&) {
  const auto sibling = plan::sibling_of(machine.gpu.sm);
  if (!sibling) throw Skipped("this GPU has no sibling");
  // simgpu runs machine code only if that has its PTX, which comes with line information.
  const auto cubin = image::relabel(
      machine_code_for(plain_sample().ptx(), {*sibling, machine.is_simulated()}), machine.gpu.sm);
  if (!cubin) throw Skipped(cubin.error().message);
  expect_sample_runs(cubin->data());
}

void takes_fat_binary(const Machine&, Finding&) {
  expect_sample_runs(plain_sample().fat_binary().data());
}

// (1 + 2^-12)^2 is 1 + 2^-11 + 2^-24, and only a fused sum keeps the last term.
void heeds_options(const Machine&, Finding&) {
  const Sample sample{{6, 3},
                      {50},
                      sample_kernel("run",
                                    "mov.b32 %f0, %value; mul.f32 %f1, %f0, %f0;\n"
                                    "add.f32 %f2, %f1, 0fbf801000; mov.b32 %result, %f2;")};
  const Owned module = load_module(sample.fat_binary("--fmad false").data());
  expect_result("a sum under --fmad false",
                result_of(kernel_in(module), std::bit_cast<int>(1 + 0x1p-12F)), 0);
}

void takes_rdc_wrapper(const Machine&, Finding&) {
  const std::string linked_code = image::write_fatbin({});
  const std::string object = plain_sample().fat_binary("--compile-only");
  const void* const objects[] = {object.data(), nullptr};
  const image::Wrapper wrapper{
      .version = image::Wrapper::kLinkedVersion, .fatbin = linked_code.data(), .objects = objects};
  expect_sample_runs(&wrapper);
}

void lazy_error_shows(const Machine& machine, Finding& finding) {
  const std::string image = too_new_sample(machine.gpu.sm, machine.driver).fat_binary();
  try {
    const Owned library(
        made_by("cuLibraryLoadData", image.data(), nullptr, nullptr, 0U, nullptr, nullptr, 0U),
        "cuLibraryUnload");
    void* const kernel = made_by("cuLibraryGetKernel", *library, "twice_plus_bias");
    result_of(made_by("cuKernelGetFunction", kernel), 0);
  } catch (const DriverError& error) {
    finding.detail = error.what();
    return;
  }
  throw WrongResult("PTX that is newer than the driver ran with no error");
}

void loads_during_capture(const Machine&, Finding&) {
  const Buffer out(sizeof(int));
  void* const address = *out;
  const int value = 10;
  std::optional<Owned> module;
  run_as_graph([&](void* stream) {
    {
      const real::LoadingScope as_the_shim_does;
      module.emplace(made_by("cuModuleLoadData", plain_sample().ptx().c_str()), "cuModuleUnload");
    }
    launch(kernel_in(*module, "twice_plus_bias"), 1, 1, {&address, &value}, stream);
  });
  expect_result("2 * 10 + 5", out.content()[0], 25);
}

void reset_gives_new_id(const Machine&, Finding&) {
  const auto id = [] {
    unsigned long long number = 0;
    call("cuCtxGetId", nullptr, &number);
    return number;
  };
  const auto before = id();
  call("cuDevicePrimaryCtxReset_v2", 0);
  start_gpu();
  if (id() == before) throw WrongResult("the context kept its id");
}

void needs_toolkit(const Machine&, Finding&) {
  throw Skipped("only programs that NVIDIA's toolkits have built can show this");
}

}  // namespace

Checks assumption_checks() {
  return {
      simple_check("in-step", "a sum through shared memory with no barrier", warps_stay_in_step),
      simple_check("sibling", "a sibling's machine code, relabelled", siblings_code_runs),
      simple_check("fat-binaries", "a fat binary of gpushim's", takes_fat_binary),
      simple_check("fat-binaries", "compiler options in a fat binary", heeds_options),
      simple_check("fat-binaries", "objects of -rdc with no linked code", takes_rdc_wrapper),
      simple_check("lazy-errors", "a library with PTX that is too new", lazy_error_shows),
      simple_check("capture", "a module that is loaded in a capture", loads_during_capture),
      simple_check("context-ids", "the id after a reset", reset_gives_new_id),
      simple_check("toolkits", "a runtime before CUDA 12 loads a replaced image", needs_toolkit),
      simple_check("toolkits", "an eager runtime does without a variable", needs_toolkit),
      simple_check("toolkits", "a driver of CUDA 12 refuses machine code of 13", needs_toolkit),
  };
}

}  // namespace gpushim::checks
