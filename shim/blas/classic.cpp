#include "blas/classic.hpp"

#include <algorithm>
#include <atomic>

#include "blas/checks.hpp"
#include "blas/refused_call.hpp"
#include "blas/steps.hpp"
#include "explain/failure.hpp"

namespace gpushim::blas {
namespace {

constexpr int kHostPointers = 0;
constexpr int kDefaultMath = 0;
constexpr int kPedanticMath = 2;
constexpr int kFullPrecisionReductions = 16;  // a flag beside the math mode
constexpr std::array kMathModes = {0, 1, 2, 3, 4, 8, 12};
constexpr std::int64_t kDefaultTensorAlgorithm = 99;
constexpr std::int64_t kAutotune = 999;
constexpr std::array kOpenChoices = {kDefaultAlgorithm, kDefaultTensorAlgorithm, kAutotune};

// A cuBLAS handle, as the program has set it up.
struct Handle {
  const Library* library;
  std::int64_t address;
  CUstream stream = nullptr;
  int pointer_mode = kHostPointers;
  int math_mode = kDefaultMath;  // without its flag
  Compute compute;

  bool read() {
    const bool known = library->call("cublasGetStream_v2", address, &stream) == 0 &&
                       library->call("cublasGetPointerMode_v2", address, &pointer_mode) == 0 &&
                       library->call("cublasGetMathMode", address, &math_mode) == 0;
    math_mode &= ~kFullPrecisionReductions;
    return known;
  }

  // Whether the math mode lets cuBLAS round or emulate inputs of this type.
  bool is_lax_with(Type input) const {
    return math_mode != kDefaultMath && math_mode != kPedanticMath && size_of(input) >= 4;
  }

  // With no licence to round the inputs. Other threads may be using the handle, so its math mode is
  // overruled by a pedantic compute type and never changed. Empty if this entry cannot say that.
  std::optional<int> call_exactly(const Entry& entry, Arguments arguments, Type sum) const {
    const bool old = library->major == kOldMajor;
    const bool overrule = is_lax_with(arguments.a.data_type()) ||
                          (compute.pedantic && math_mode != kPedanticMath && !old);
    if (overrule && (old || entry.typing != Typing::kAll)) return std::nullopt;
    arguments.compute = Compute{sum, overrule || compute.pedantic}.number(library->major);
    return call_entry(*library, entry, arguments);
  }
};

Check check_sizes(const Arguments& given) {
  if (Check fault = check_operation("transa", given.transa)) return fault;
  if (Check fault = check_operation("transb", given.transb)) return fault;
  using Size = std::pair<const char*, std::int64_t>;
  for (const auto& [name, size] :
       {Size{"m", given.m}, {"n", given.n}, {"k", given.k}, {"batchCount", given.batches}}) {
    if (size < 0) return invalid("{} is {}, which is negative", name, size);
  }
  using Leading = std::tuple<const char*, std::int64_t, std::int64_t>;
  for (const auto& [name, ld, rows] :
       {Leading{"lda", given.a.ld, given.transa == 0 ? given.m : given.k},
        {"ldb", given.b.ld, given.transb == 0 ? given.k : given.n},
        {"ldc", given.c.ld, given.m}}) {
    const std::int64_t least = std::max<std::int64_t>(rows, 1);
    if (ld < least) return invalid("{} is {}, and must be at least {}", name, ld, least);
  }
  return std::nullopt;
}

Check check_types(const Arguments& given) {
  const Type inputs = given.a.data_type();
  const Type output = given.c.data_type();
  if (Check fault = check_type("Atype", inputs)) return fault;
  if (given.b.type != given.a.type)
    return invalid("Btype is {}, unlike A's {}", name_of(given.b.data_type()), name_of(inputs));
  if (Check fault = check_type("Ctype", output)) return fault;
  const auto compute = Compute::from(given.compute);
  if (!compute) return invalid("computeType is {}, which is no compute type", given.compute);
  if (!is_listed(compute->type, compute->type, inputs, output)) {
    return invalid("no GEMM has Atype {} and Ctype {} with a computeType of {}", name_of(inputs),
                   name_of(output), name_of(compute->type));
  }
  const std::int64_t number = given.algorithm;
  const bool numbered = (number >= 0 && number <= 23) || (number >= 100 && number <= 115);
  if (numbered || std::ranges::count(kOpenChoices, number) > 0) return std::nullopt;
  return invalid("algo is {}, which is no algorithm", number);
}

Result<Gemm, Rejection> describe(const Entry& entry, const Arguments& given, const Handle& handle) {
  const bool on_device = handle.pointer_mode != kHostPointers;
  const auto alpha = read_scalar("alpha", given.alpha, handle.compute.type, on_device);
  if (!alpha) return alpha.error();
  const auto beta = read_scalar("beta", given.beta, handle.compute.type, on_device);
  if (!beta) return beta.error();
  const bool arrays = entry.batching == Batching::kPointers;
  const auto matrix = [&](const Arguments::Operand& one, std::int64_t operation) {
    const Matrix stored = arrays ? pointer_array(one.address, one.data_type(), one.ld)
                                 : dense(one.address, one.data_type(), one.ld, one.stride);
    return operation == 0 ? stored : stored.transposed();
  };
  Gemm gemm = scaled_by(*alpha, *beta);
  std::tie(gemm.m, gemm.n, gemm.k, gemm.batches) =
      std::tie(given.m, given.n, given.k, given.batches);
  gemm.a = matrix(given.a, given.transa);
  gemm.b = matrix(given.b, given.transb);
  gemm.c = gemm.d = matrix(given.c, 0);
  gemm.sum = arithmetic_for(handle.compute.type);
  const MatrixNames names = arrays ? MatrixNames{"Aarray", "Barray", "Carray", "Carray"}
                                   : MatrixNames{"A", "B", "C", "C"};
  if (Check fault = settle_matrices(gemm, names)) return *fault;
  return gemm;
}

// cuBLAS 10's tensor cores round f32 inputs to f16, whose range a later compute type may not allow.
std::optional<int> call_old_library(const Handle& handle, const Entry& entry, Arguments arguments) {
  if (arguments.a.data_type() != Type::kF32 && !handle.compute.pedantic)
    return call_entry(*handle.library, entry, arguments);
  if (arguments.algorithm >= kDefaultTensorAlgorithm) arguments.algorithm = kDefaultAlgorithm;
  return handle.call_exactly(entry, arguments, handle.compute.type);
}

std::optional<int> ask_again(const Handle& handle, const Entry& entry, const Arguments& given,
                             bool wide, Step step) {
  Arguments plain = given;
  plain.compute = handle.compute.number(handle.library->major);
  if (step == Step::kBridge) return call_old_library(handle, entry, plain);
  plain.algorithm = kDefaultAlgorithm;
  Typing typing = entry.typing;
  if (step == Step::kRetryOtherEntry)
    typing = entry.typing == Typing::kAll ? Typing::kByName : Typing::kAll;
  if (step == Step::kRetrySgemmEx) typing = Typing::kMatrices;
  const Entry* other = entry_for(entry.batching, typing, plain, handle.compute.type);
  if (other == nullptr || (other == &entry && step != Step::kRetry)) return std::nullopt;
  const bool as_refused = other == &entry && !wide && !handle.is_lax_with(given.a.data_type()) &&
                          given.algorithm == plain.algorithm &&
                          (entry.typing != Typing::kAll || given.compute == plain.compute);
  if (as_refused && forced_method().empty()) return std::nullopt;
  return handle.call_exactly(*other, plain, handle.compute.type);
}

int multiply(const Handle& handle, const Gemm& gemm) {
  const auto operand = [](const Matrix& matrix) {
    return Arguments::Operand{static_cast<std::int64_t>(matrix.start()),
                              static_cast<std::int64_t>(matrix.type), matrix.ld(), matrix.stride()};
  };
  const Arguments arguments{.handle = handle.address,
                            .transa = 1,
                            .m = gemm.m,
                            .n = gemm.n,
                            .k = gemm.k,
                            .alpha = static_cast<std::int64_t>(gemm.alpha.pointer()),
                            .beta = static_cast<std::int64_t>(gemm.beta.pointer()),
                            .a = operand(gemm.a.transposed()),
                            .b = operand(gemm.b),
                            .c = operand(gemm.d),
                            .batches = gemm.batches};
  const Batching batching = gemm.batches > 1 ? Batching::kStrided : Batching::kNone;
  for (const Typing typing : {Typing::kByName, Typing::kAll}) {
    const Entry* entry = entry_for(batching, typing, arguments, gemm.sum);
    if (entry == nullptr) continue;
    if (const auto status = handle.call_exactly(*entry, arguments, gemm.sum)) return *status;
  }
  return kNotSupported;
}

}  // namespace

Shape shape_of(const api::Call& call, const Arguments& given) {
  Shape shape{filter_slot(given.m, given.n, given.k)};
  shape.add(reinterpret_cast<std::uintptr_t>(&call.binding()));
  for (const std::int64_t word : {given.transa, given.transb, given.m, given.n, given.k,
                                  given.batches, given.compute, given.algorithm})
    shape.add(word);
  for (const Arguments::Operand& one : {given.a, given.b, given.c}) {
    for (const std::int64_t word : {one.type, one.ld, one.stride}) shape.add(word);
    shape.add_alignment_of(one.address);
  }
  return shape;
}

ParsedCall read_gemm(const api::Call& call, const Entry& entry, const Arguments& given) {
  if (Check fault = check_sizes(given)) return *fault;
  if (Check fault = check_types(given)) return *fault;
  if (given.handle == 0) return invalid("handle is null");
  Handle handle{.library = &library_of(call), .address = given.handle};
  if (!handle.read()) return invalid("handle is not one that {} knows", handle.library->path);
  handle.compute = *Compute::from(given.compute);
  if (handle.math_mode == kPedanticMath) handle.compute.pedantic = true;
  const auto gemm = describe(entry, given, handle);
  if (!gemm) return gemm.error();
  if (Check fault = check_batch_invariance(*gemm, kInvarianceUnset)) return *fault;
  const bool wide = is_64_bit(call.function());
  return Request{
      .gemm = *gemm,
      .stream = handle.stream,
      .chose_algorithm = std::ranges::count(kOpenChoices, given.algorithm) == 0,
      .pedantic = handle.compute.pedantic,
      .device_scalars = handle.pointer_mode != kHostPointers,
      .wrong_major = handle.library->major == kOldMajor && given.compute >= kFirstComputeType,
      .ask_again = [=, &entry](Step step) { return ask_again(handle, entry, given, wide, step); },
      .product = [handle](const Gemm& product) { return multiply(handle, product); }};
}

// cuBLAS 10's default uses no tensor cores, so it is as exact as any later mode.
int bridge_math_mode(const api::Call& call, int status) {
  static constinit std::atomic<bool> bridged{false};  // frameworks set the mode before each GEMM
  const Library& library = library_of(call);
  const int mode = call.get<int>(1);
  if (library.major != kOldMajor || mode < kPedanticMath ||
      std::ranges::count(kMathModes, mode & ~kFullPrecisionReductions) == 0) {
    return explain::checked(call, status);
  }
  auto reason = forbidden(call, plan::method::kLibrary);
  if (!reason && library.call("cublasSetMathMode", call.get<void*>(0), kDefaultMath) != 0)
    reason = "cuBLAS refused the default mode too";
  if (!reason && bridged.exchange(true)) return 0;
  RefusedCall refused_call(call, status, RefusedCall::Origin::kRefused,
                           explain_old_library(call, "math mode"));
  if (reason) {
    refused_call.refuse(plan::method::kLibrary, *reason);
    return refused_call.fail();
  }
  refused_call.repaired(plan::method::kLibrary, "set cuBLAS 10's default math mode instead", {});
  return 0;
}

}  // namespace gpushim::blas
