#include "blas/descriptors.hpp"

namespace gpushim::blas {
namespace {

// Attributes that change the result when they are not zero: the output's amax, an auxiliary
// output's amax, cuBLAS 12's atomic counters and D's output scales.
constexpr std::array kForeignAttributes = {21, 24, 29, 30, 36};
// From here on they are newer than this code, and the same is assumed.
constexpr int kFirstUnknownAttribute = 39;
constexpr int kUnknownAttributes = 16;

class Reader {
 public:
  Reader(const Library& library, const char* getter, const void* descriptor)
      : get_(reinterpret_cast<Get>(library.symbols.find(getter))), descriptor_(descriptor) {}

  // An attribute that the library predates cannot have been set, and `value` keeps its default.
  template <typename T>
  bool operator()(auto attribute, T& value, int index = 0) const {
    T read{};
    std::size_t written = 0;
    const bool known =
        get_ != nullptr && descriptor_ != nullptr &&
        get_(descriptor_, static_cast<int>(attribute) + index, &read, sizeof read, &written) == 0;
    if (known) value = read;
    return known;
  }

  bool is_set(int attribute) const {
    std::uint64_t wide = 0;
    std::uint32_t narrow = 0;
    std::uint8_t flag = 0;
    const Reader& get = *this;
    return (get(attribute, wide) || get(attribute, narrow) || get(attribute, flag)) &&
           (wide | narrow | flag) != 0;
  }

 private:
  using Get = int (*)(const void*, int, void*, std::size_t, std::size_t*);
  Get get_;
  const void* descriptor_;
};

constexpr const char* kLayoutGetter = "cublasLtMatrixLayoutGetAttribute";

bool read_layout(const Library& library, const void* handle, Layout& layout) {
  using enum LayoutAttribute;
  const Reader get(library, kLayoutGetter, handle);
  get(kPlaneOffset, layout.plane_offset);
  get(kBatchMode, layout.batch_mode);
  return get(kType, layout.type) && get(kOrder, layout.order) && get(kRows, layout.rows) &&
         get(kColumns, layout.columns) && get(kLd, layout.ld) && get(kBatches, layout.batches) &&
         get(kStride, layout.stride);
}

bool read_operation(const Library& library, const void* handle, Operation& operation) {
  using enum MatmulAttribute;
  const Reader get(library, "cublasLtMatmulDescGetAttribute", handle);
  get(kTransC, operation.transc);
  get(kFillMode, operation.fill_mode);
  get(kBias, operation.bias);
  get(kBiasStride, operation.bias_stride);
  get(kBiasType, operation.bias_type);
  get(kAlphaStride, operation.alpha_stride);
  for (int matrix = 0; matrix < 4; ++matrix) {
    get(kScales, operation.scales[matrix], matrix);
    get(kScaleModes, operation.scale_modes[matrix], matrix);
  }
  const auto note = [&](int attribute) {
    if (operation.foreign_attribute == 0 && get.is_set(attribute))
      operation.foreign_attribute = attribute;
  };
  for (const int attribute : kForeignAttributes) note(attribute);
  // Each wrong guess is an error in cuBLASLt's own log, so older libraries are not asked.
  for (int i = 0; library.major >= 13 && i < kUnknownAttributes; ++i)
    note(kFirstUnknownAttribute + i);
  return get(kCompute, operation.compute) && get(kScaleType, operation.scale_type) &&
         get(kPointerMode, operation.pointer_mode) && get(kTransA, operation.transa) &&
         get(kTransB, operation.transb) && get(kEpilogue, operation.epilogue);
}

}  // namespace

Result<Descriptors, Obstacle> read_descriptors(const Library& library,
                                               const DescriptorHandles& handles) {
  if (library.major == kOldMajor) return not_implemented("the descriptors of cuBLASLt 10");
  Descriptors read;
  const char* unread = nullptr;
  if (!read_layout(library, handles.c != nullptr ? handles.c : handles.d, read.c)) unread = "Cdesc";
  if (!read_layout(library, handles.d, read.d)) unread = "Ddesc";
  if (!read_layout(library, handles.b, read.b)) unread = "Bdesc";
  if (!read_layout(library, handles.a, read.a)) unread = "Adesc";
  if (!read_operation(library, handles.operation, read.operation)) unread = "computeDesc";
  if (unread != nullptr) return invalid(unread, " is not a descriptor");
  return read;
}

std::pair<std::int64_t, std::int64_t> read_extent(const Library& library, const void* layout) {
  const Reader get(library, kLayoutGetter, layout);
  std::pair<std::int64_t, std::int64_t> extent;
  get(LayoutAttribute::kRows, extent.first);
  get(LayoutAttribute::kColumns, extent.second);
  return extent;
}

}  // namespace gpushim::blas
