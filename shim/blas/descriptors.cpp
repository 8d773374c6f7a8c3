#include "blas/descriptors.hpp"

namespace gpushim::blas {
namespace {

// Attributes that change the result once they are set: the output's amax, an auxiliary output's
// amax, cuBLAS 12's atomic counters and D's output scales.
constexpr std::array kForeignAttributes = {21, 24, 29, 30, 36};
constexpr std::array kScalarStrides = {39, 40};  // of cuBLASLt 13's grouped matmuls
// From here on they are newer than this code, and are assumed to change the result too.
constexpr int kFirstUnknownOfOperation = 42;
constexpr int kFirstUnknownOfLayout = 9;
// Each wrong guess is an error in cuBLASLt's own log, so older libraries are not asked.
constexpr int kFirstMajorWithUnknowns = 13;
constexpr int kLongestGap = 4;  // in the attributes' numbers

// Room for a descriptor of any release, or for one attribute.
using Storage = std::array<std::uint64_t, 128>;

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

  // Zero if there is no such attribute.
  std::size_t size_of(int attribute) const {
    std::size_t size = 0;
    return get_(descriptor_, attribute, nullptr, 0, &size) == 0 ? size : 0;
  }

  // A default need not be zero, so it is taken from a descriptor that was never changed.
  bool is_set(int attribute, const Storage& untouched) const {
    const std::size_t size = size_of(attribute);
    if (size == 0) return false;
    Storage value{};
    Storage usual{};
    std::size_t written = 0;
    return size > sizeof value || get_(descriptor_, attribute, &value, size, &written) != 0 ||
           get_(&untouched, attribute, &usual, size, &written) != 0 || value != usual;
  }

  // The lowest attribute from `first` on that is set, or 0.
  int first_set_from(int first, const Storage& untouched) const {
    for (int attribute = first, last = first + kLongestGap; attribute <= last; ++attribute) {
      if (size_of(attribute) == 0) continue;
      if (is_set(attribute, untouched)) return attribute;
      last = attribute + kLongestGap;
    }
    return 0;
  }

 private:
  using Get = int (*)(const void*, int, void*, std::size_t, std::size_t*);
  Get get_;
  const void* descriptor_;
};

bool read_layout(const Library& library, const void* handle, Layout& layout) {
  using enum LayoutAttribute;
  const Reader get(library, "cublasLtMatrixLayoutGetAttribute", handle);
  get(kPlaneOffset, layout.plane_offset);
  get(kBatchMode, layout.batch_mode);
  const bool whole = get(kType, layout.type) && get(kOrder, layout.order) &&
                     get(kRows, layout.rows) && get(kColumns, layout.columns) &&
                     get(kLd, layout.ld) && get(kBatches, layout.batches) &&
                     get(kStride, layout.stride);
  if (!whole || library.major < kFirstMajorWithUnknowns) return whole;
  Storage untouched{};
  library.call("cublasLtMatrixLayoutInit_internal", &untouched, sizeof untouched, layout.type,
               layout.rows, layout.columns, layout.ld);
  layout.foreign_attribute = get.first_set_from(kFirstUnknownOfLayout, untouched);
  return true;
}

int foreign_attribute_of(const Library& library, const Reader& get, const Operation& operation) {
  Storage untouched{};
  library.call("cublasLtMatmulDescInit_internal", &untouched, sizeof untouched, operation.compute,
               operation.scale_type);
  for (const int attribute : kForeignAttributes) {
    if (get.is_set(attribute, untouched)) return attribute;
  }
  if (library.major < kFirstMajorWithUnknowns) return 0;
  for (const int attribute : kScalarStrides) {
    if (get.is_set(attribute, untouched)) return attribute;
  }
  return get.first_set_from(kFirstUnknownOfOperation, untouched);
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
  if (library.major >= kFirstMajorWithUnknowns) get(kBatchInvariance, operation.batch_invariance);
  for (int matrix = 0; matrix < 4; ++matrix) {
    get(kScales, operation.scales[matrix], matrix);
    get(kScaleModes, operation.scale_modes[matrix], matrix);
  }
  const bool whole = get(kCompute, operation.compute) && get(kScaleType, operation.scale_type) &&
                     get(kPointerMode, operation.pointer_mode) && get(kTransA, operation.transa) &&
                     get(kTransB, operation.transb) && get(kEpilogue, operation.epilogue);
  if (whole) operation.foreign_attribute = foreign_attribute_of(library, get, operation);
  return whole;
}

}  // namespace

Result<Descriptors, Rejection> read_descriptors(const Library& library,
                                                const DescriptorHandles& handles) {
  if (library.major == kOldMajor) return not_implemented("the descriptors of cuBLASLt 10");
  Descriptors read;
  const char* unread = nullptr;
  if (!read_layout(library, handles.c != nullptr ? handles.c : handles.d, read.c)) unread = "Cdesc";
  if (!read_layout(library, handles.d, read.d)) unread = "Ddesc";
  if (!read_layout(library, handles.b, read.b)) unread = "Bdesc";
  if (!read_layout(library, handles.a, read.a)) unread = "Adesc";
  if (!read_operation(library, handles.operation, read.operation)) unread = "computeDesc";
  if (unread != nullptr) return invalid("{} is not a descriptor", unread);
  return read;
}

Preference read_preference(const Library& library, const void* handle) {
  constexpr int kReductionSchemes = 3;
  constexpr int kImplementations = 12;
  const Reader get(library, "cublasLtMatmulPreferenceGetAttribute", handle);
  Preference preference;
  get(kReductionSchemes, preference.reduction_schemes);
  Storage untouched{};
  preference.names_implementations =
      library.call("cublasLtMatmulPreferenceInit_internal", &untouched, sizeof untouched) == 0 &&
      get.is_set(kImplementations, untouched);
  return preference;
}

}  // namespace gpushim::blas
