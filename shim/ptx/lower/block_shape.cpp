#include "ptx/lower/block_shape.hpp"

#include "base/text.hpp"

namespace gpushim::ptx {
namespace {

constexpr std::string_view kTestWidth = R"(.reg .pred %gpushim_fits;
.reg .b32 %gpushim_x, %gpushim_y, %gpushim_z;
.reg .b64 %gpushim_text;
mov.u32 %gpushim_x, %ntid.x;
and.b32 %gpushim_x, %gpushim_x, 31;
setp.eq.u32 %gpushim_fits, %gpushim_x, 0;
)";

constexpr std::string_view kAllowOneRow = R"(mov.u32 %gpushim_y, %ntid.y;
mov.u32 %gpushim_z, %ntid.z;
or.b32 %gpushim_y, %gpushim_y, %gpushim_z;
setp.eq.or.u32 %gpushim_fits, %gpushim_y, 1, %gpushim_fits;
)";

// The first thread of a block reports.
constexpr std::string_view kFailUnlessItFits = R"(@%gpushim_fits bra __gpushim_fits;
mov.u32 %gpushim_x, %tid.x;
mov.u32 %gpushim_y, %tid.y;
mov.u32 %gpushim_z, %tid.z;
or.b32 %gpushim_x, %gpushim_x, %gpushim_y;
or.b32 %gpushim_x, %gpushim_x, %gpushim_z;
setp.ne.u32 %gpushim_fits, %gpushim_x, 0;
@%gpushim_fits exit;
{
.param .b64 message;
.param .b64 file;
.param .b32 line;
.param .b64 function;
.param .b64 character_size;
cvta.global.u64 %gpushim_text, __gpushim_message;
st.param.b64 [message], %gpushim_text;
cvta.global.u64 %gpushim_text, __gpushim_file;
st.param.b64 [file], %gpushim_text;
st.param.b32 [line], 0;
cvta.global.u64 %gpushim_text, __gpushim_kernel;
st.param.b64 [function], %gpushim_text;
st.param.b64 [character_size], 1;
call __assertfail, (message, file, line, function, character_size);
}
trap;
__gpushim_fits:
)";

std::string string_variable(std::string_view name, std::string_view text) {
  std::string declaration = fmt::format(".global .b8 {}[{}] = {{", name, text.size() + 1);
  for (const unsigned char c : text) declaration += fmt::format("{},", int{c});
  return declaration + "0};\n";
}

}  // namespace

std::string with_block_shape_guard(std::string_view kernel, std::string_view body,
                                   divergence::BlockShape shape) {
  const bool row_will_do = shape == divergence::BlockShape::kWarpsInRows;
  const std::string message =
      fmt::format("before sm_70, this kernel needs a blockDim.x that is a multiple of 32{}",
                  row_will_do ? ", or a block of one row" : "");
  return fmt::format("{{\n{}{}{}{}{}{}{}", string_variable("__gpushim_file", "gpushim"),
                     string_variable("__gpushim_kernel", kernel),
                     string_variable("__gpushim_message", message), kTestWidth,
                     row_will_do ? kAllowOneRow : "", kFailUnlessItFits,
                     body.substr(body.find('{') + 1));
}

}  // namespace gpushim::ptx
