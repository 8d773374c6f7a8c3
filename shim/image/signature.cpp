#include "image/signature.hpp"

#include "image/cubin.hpp"
#include "ptx/module.hpp"

namespace gpushim::image {

std::optional<Signature> signature_in(const Image& image, std::string_view kernel) {
  const auto content = unpack(image);
  if (!content) return std::nullopt;
  if (image.kind == Kind::kCubin) return cubin_signature(Bytes(*content), kernel);
  const auto module = ptx::read_module(*content);
  const ptx::Symbol* symbol = module ? module->kernel(kernel) : nullptr;
  if (symbol == nullptr) return std::nullopt;
  Signature signature;
  for (const ptx::Parameter& parameter : symbol->parameters) {
    signature.push_back({parameter.offset, parameter.size, std::string(parameter.type)});
  }
  return signature;
}

}  // namespace gpushim::image
