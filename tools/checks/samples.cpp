#include "checks/samples.hpp"

#include "checks/cuda.hpp"
#include "image/fatbin.hpp"
#include "plan/releases.hpp"

namespace gpushim::checks {

std::string Sample::ptx() const {
  return fmt::format(".version {}\n.target {}\n.address_size 64\n{}", version.text(), target.text(),
                     kernels);
}

std::string Sample::fat_binary(std::string_view options) const {
  const image::Entry entry{
      {.options = std::string(options)}, image::Kind::kPtx, target, version, ptx()};
  return image::write_fatbin({&entry, 1});
}

std::string sample_kernel(std::string_view name, std::string_view body) {
  return fmt::format(R"(.visible .entry {}(.param .u64 out, .param .u32 value)
{{
.reg .b32 %value, %result, %r<4>; .reg .f32 %f<3>; .reg .b16 %h; .reg .pred %p; .reg .b64 %out;
ld.param.u32 %value, [value]; ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out;
{}
st.global.u32 [%out], %result;
ret;
}}
)",
                     name, body);
}

Sample bias_sample(Version version, Arch target) {
  return {version, target,
          ".visible .global .align 4 .u32 bias = 5;\n" +
              sample_kernel("twice_plus_bias",
                            "ld.global.u32 %r0, [bias]; mad.lo.s32 %result, %value, 2, %r0;") +
              sample_kernel("raise_bias", "atom.global.add.u32 %result, [bias], %value;")};
}

Sample too_new_sample(int gpu, Version driver) {
  return bias_sample({plan::max_ptx(driver).major + 1, 0}, {gpu < 75 ? 50 : 75});
}

int result_of(void* kernel, int value, unsigned threads) {
  const Buffer out(sizeof(int));
  void* const address = *out;
  launch(kernel, 1, threads, {&address, &value});
  const auto bytes = out.content();
  return *Bytes(bytes.data(), bytes.size()).read<int>(0);
}

}  // namespace gpushim::checks
