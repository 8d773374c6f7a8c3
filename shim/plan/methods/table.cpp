#include "plan/methods/table.hpp"

#include "base/text.hpp"

namespace gpushim::plan {

const MethodRow* row_of(Method method) {
  const auto* row = std::ranges::find(kMethodTable, method, &MethodRow::name);
  return row != kMethodTable.end() ? *row : nullptr;
}

std::vector<std::string> method_names() {
  std::vector<std::string> names(kMethodTable.size());
  std::ranges::transform(kMethodTable, names.begin(), &MethodRow::name);
  for (const Method other : {method::kSpillShared, method::kPack, method::kLibrary,
                             method::kCublasRetry, method::kCublasConvert, method::kCublasKernel})
    names.emplace_back(other);
  return names;
}

std::string describe(Method method, const image::Image& image, const Machine& machine) {
  const auto own = row_of(method)->describe;
  return own != nullptr ? own(image, machine)
                        : fmt::format("{} to sm_{}", image.arch.text(), machine.sm);
}

std::string_view caveat_of(const std::vector<Method>& methods) {
  for (const Method method : methods) {
    if (!row_of(method)->caveat.empty()) return row_of(method)->caveat;
  }
  return {};
}

}  // namespace gpushim::plan
