#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "api/call.hpp"
#include "blas/library.hpp"
#include "blas/types.hpp"

// cuBLAS's GEMM functions, and their arguments in one form for all.
namespace gpushim::blas {

enum class Batching { kNone, kPointers, kStrided };

enum class Typing {
  kByName,    // the function's name gives every type
  kMatrices,  // the matrices' types are arguments
  kAll,       // so are the compute type and the algorithm
};

struct Entry {
  std::string_view name;  // without "_64"
  Batching batching;
  Typing typing;
  Type type = Type::kF32;  // wherever no argument says
};

inline constexpr auto kEntries = std::to_array<Entry>({
    {"cublasSgemm_v2", Batching::kNone, Typing::kByName, Type::kF32},
    {"cublasDgemm_v2", Batching::kNone, Typing::kByName, Type::kF64},
    {"cublasHgemm", Batching::kNone, Typing::kByName, Type::kF16},
    {"cublasSgemmEx", Batching::kNone, Typing::kMatrices},
    {"cublasGemmEx", Batching::kNone, Typing::kAll},
    {"cublasSgemmBatched", Batching::kPointers, Typing::kByName, Type::kF32},
    {"cublasDgemmBatched", Batching::kPointers, Typing::kByName, Type::kF64},
    {"cublasHgemmBatched", Batching::kPointers, Typing::kByName, Type::kF16},
    {"cublasGemmBatchedEx", Batching::kPointers, Typing::kAll},
    {"cublasSgemmStridedBatched", Batching::kStrided, Typing::kByName, Type::kF32},
    {"cublasDgemmStridedBatched", Batching::kStrided, Typing::kByName, Type::kF64},
    {"cublasHgemmStridedBatched", Batching::kStrided, Typing::kByName, Type::kF16},
    {"cublasGemmStridedBatchedEx", Batching::kStrided, Typing::kAll},
});

inline constexpr std::int64_t kDefaultAlgorithm = -1;

// Each is one word of the call.
struct Arguments {
  struct Operand {
    std::int64_t address = 0;
    std::int64_t type = 0;
    std::int64_t ld = 0;
    std::int64_t stride = 0;

    Type data_type() const { return static_cast<Type>(type); }
  };

  std::int64_t handle = 0;
  std::int64_t transa = 0;
  std::int64_t transb = 0;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t alpha = 0;
  std::int64_t beta = 0;
  Operand a, b, c;
  std::int64_t batches = 1;
  std::int64_t compute = 0;
  std::int64_t algorithm = kDefaultAlgorithm;
};

// Null for any other function.
const Entry* entry_of(api::Function function);
// Null if there is none, or it cannot be told these types.
const Entry* entry_for(Batching batching, Typing typing, const Arguments& arguments, Type compute);

Arguments arguments_of(const api::Call& call, const Entry& entry);
// The "_64" form is called only if a size needs it.
int call_entry(const Library& library, const Entry& entry, Arguments arguments);
bool is_64_bit(api::Function function);

}  // namespace gpushim::blas
