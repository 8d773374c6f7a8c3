// Warp-wide matrix instructions. The replacements are in matrix/.
#include "ptx/lower/matrix/rewrites.hpp"
#include "ptx/lower/rule.hpp"

namespace gpushim::ptx {
namespace {

using matrix::multiply;
using matrix::replace_wmma;

// Order in the metadata only lets the hardware go faster.
void forget_order(const Instruction& in, Emitter& out) {
  out.emit(in.with("sp::ordered_metadata", "sp"));
}

constexpr Needs kNarrowFloats = {120, {8, 7}, true};

constexpr Rule kMatrixRules[] = {
    {"ldmatrix|stmatrix b8|b8x16",
     {100, {8, 6}, true},
     nullptr,
     "moving matrices of 8-bit and narrower elements needs the GPU that the code was built for"},
    {"ldmatrix", matrix::kMatrixLoad, matrix::load_matrix},
    {"stmatrix", {90, {7, 8}}, matrix::store_matrix},
    {"movmatrix", {75, {7, 8}}, matrix::transpose_matrix},

    {"mma block_scale", kNarrowFloats, nullptr, "block-scaled products need sm_120a"},
    {"mma e3m2|e2m3|e2m1", kNarrowFloats, nullptr, "products of fp6 and fp4 need sm_120a"},
    {"mma kind::f8f6f4", kNarrowFloats, multiply},
    {"mma sp|sp::* e4m3|e5m2 f16|m16n8k32", {120, {8, 7}}, multiply},
    {"mma e4m3|e5m2 f16|m16n8k16", {89, {8, 7}}, multiply},
    {"mma e4m3|e5m2", {89, {8, 4}}, multiply},
    {"mma sp|sp::*", {80, {7, 1}}, multiply},
    {"mma sp::ordered_metadata", {80, {8, 5}}, forget_order},
    {"mma f64 !m8n8k4", {90, {7, 8}}, multiply},
    {"mma b1 and", {80, {7, 1}}, multiply},
    {"mma f64|bf16|tf32", {80, {7, 0}}, multiply},
    {"mma m8n8k4", {70, {6, 4}}, matrix::multiply_quad_pairs},
    {"mma m16n8k8|m8n8k16|m8n8k32", {75, {6, 5}}, multiply},
    {"mma m8n8k128", {75, {7, 0}}, multiply},
    {"mma m16n8k* !m16n8k8", {80, {7, 0}}, multiply},

    // A replacement has the layout that the GPUs have, so it can stand beside native wmma.
    {"wmma and", {80, {7, 1}}, replace_wmma},
    {"wmma bf16|tf32|f64|m16n16k8", {80, {7, 0}}, replace_wmma},
    {"wmma m8n8k32|m8n8k128", {75, {6, 3}}, replace_wmma},
    {"wmma m8n32k16 s32", {.relaid_in = 80}, replace_wmma},
    {"wmma s8|u8|s32", {72, {6, 3}}, replace_wmma},
    {"wmma f16|f32", {.sm = 70, .version = {6, 1}, .relaid_in = 75}, replace_wmma},
};

}  // namespace

Rules matrix_rules() { return kMatrixRules; }

}  // namespace gpushim::ptx
