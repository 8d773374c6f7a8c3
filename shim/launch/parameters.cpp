#include "launch/parameters.hpp"

#include "base/text.hpp"
#include "real/memory.hpp"

namespace gpushim::launch {
namespace {

constexpr std::size_t kMostParameters = 4096;
constexpr std::size_t kMostBytesShown = 256;

// The pieces of the last parenthesis of "void f<a, b>(int, g<c, d>)".
std::vector<std::string> declared_types(std::string_view name) {
  std::vector<std::string> types;
  if (!name.ends_with(')')) return types;
  int depth = 0;
  for (std::size_t end = name.size() - 1, at = end; at-- > 0 && depth >= 0;) {
    const char c = name[at];
    depth += (c == ')' || c == '>' || c == '}' || c == ']') -
             (c == '(' || c == '<' || c == '{' || c == '[');
    if (depth > 0 || (depth == 0 && c != ',')) continue;
    types.emplace(types.begin(), trim(name.substr(at + 1, end - at - 1)));
    end = at;
  }
  return types;
}

std::string bytes_in_hex(Bytes bytes) {
  std::string text;
  for (const char byte : bytes.text().substr(0, kMostBytesShown))
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return bytes.size() > kMostBytesShown ? text + "..." : text;
}

// PTX calls every integer unsigned and, from CUDA 12.8, may call a float `b32`.
trace::Value value_of(Bytes bytes, std::string_view type) {
  const std::size_t size = bytes.size();
  if ((type == "float" || type == "f32") && size == 4)
    return trace::float_value(*bytes.read<float>(0));
  if ((type == "double" || type == "f64") && size == 8)
    return trace::double_value(*bytes.read<double>(0));
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, type) > 0;
  };
  const bool is_signed =
      is({"int", "long", "long long", "short", "char", "signed char", "s8", "s16", "s32", "s64"});
  const bool is_unsigned =
      type.starts_with("unsigned") || is({"bool", "u8", "u16", "u32", "b16", "b32"});
  const bool may_point = type.find('*') != std::string_view::npos || is({"u64", "b64", "unknown"});
  if (size > 8 || size == 0 || !(is_signed || is_unsigned || may_point)) return bytes_in_hex(bytes);
  std::uint64_t word = 0;
  std::memcpy(&word, bytes.text().data(), size);
  if (may_point && size == 8) return hex(word);
  const int unused_bits = 64 - 8 * static_cast<int>(size);
  return is_signed ? trace::Value(static_cast<std::int64_t>(word << unused_bits) >> unused_bits)
                   : word;
}

}  // namespace

Bytes packed_buffer(void** extra) {
  constexpr int kMostKeys = 8;
  const void* buffer = nullptr;
  std::size_t size = 0;
  for (int i = 0; i < kMostKeys; ++i) {
    const auto pair = real::peek<std::array<const void*, 2>>(extra + 2 * i);
    if (!pair || (*pair)[0] == CU_LAUNCH_PARAM_END) break;
    const auto [key, value] = *pair;
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = value;
    if (key == CU_LAUNCH_PARAM_BUFFER_SIZE) size = real::peek<std::size_t>(value).value_or(0);
  }
  return buffer != nullptr ? Bytes(buffer, size) : Bytes();
}

std::optional<image::Signature> signature_from_driver(void* kernel) {
  image::Signature signature;
  for (std::size_t index = 0, offset = 0, size = 0; index < kMostParameters; ++index) {
    if (real::driver("cuFuncGetParamInfo", kernel, index, &offset, &size) != 0) break;
    signature.push_back({offset, size});
  }
  return signature.empty() ? std::nullopt : std::optional(signature);
}

std::vector<trace::Parameter> decode_parameters(const image::Signature& signature,
                                                const std::string& name, const LaunchSite& site) {
  const std::vector<std::string> declared = declared_types(demangle(name));
  const Bytes packed = site.parameters == nullptr ? packed_buffer(site.extra) : Bytes();
  std::vector<trace::Parameter> decoded;
  for (std::size_t i = 0; i < std::min(signature.size(), kMostParameters); ++i) {
    const auto& [offset, size, ptx_type] = signature[i];
    const std::string type = declared.size() == signature.size() ? declared[i]
                             : ptx_type.empty()                  ? "unknown"
                                                                 : ptx_type;
    const void* address = site.parameters == nullptr
                              ? packed.slice(offset, size).value_or(Bytes()).text().data()
                              : real::peek<const void*>(site.parameters + i).value_or(nullptr);
    const Bytes bytes = real::readable(address, size);
    decoded.push_back({type, size, bytes.size() == size ? value_of(bytes, type) : "(unreadable)"});
  }
  return decoded;
}

}  // namespace gpushim::launch
