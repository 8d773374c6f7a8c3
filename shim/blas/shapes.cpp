#include "blas/shapes.hpp"

#include <array>
#include <atomic>
#include <bit>

#include "blas/gpu.hpp"

extern "C" {
constinit std::array<std::atomic<bool>, 1 << FILTER_BITS> gpushim_gemm_filter{};
constinit std::atomic<bool> gpushim_watching_matmuls{false};
}

namespace gpushim::blas {
namespace {

constexpr std::size_t kMostShapes = 8192;
constexpr std::size_t kLongestSearch = 16;
constexpr std::uint64_t kStepBits = 0xf;

// Each entry is a key with a step in its low bits, or 0.
constinit std::array<std::atomic<std::uint64_t>, kMostShapes> entries{};
// A slot of the filter is marked at most once.
constinit std::array<std::atomic<bool>, 1 << FILTER_BITS> was_marked{};

std::uint64_t key_of(Shape shape) {
  shape.add(reinterpret_cast<std::uintptr_t>(working_context()));
  return (shape.hash | (kStepBits + 1)) & ~kStepBits;
}

// The key's entry, or the free one where it belongs.
std::atomic<std::uint64_t>* entry_for(std::uint64_t key) {
  for (std::size_t distance = 0; distance < kLongestSearch; ++distance) {
    auto& entry = entries[((key >> 32) + distance) % kMostShapes];
    const std::uint64_t held = entry & ~kStepBits;
    if (held == 0 || held == key) return &entry;
  }
  return nullptr;
}

}  // namespace

void Shape::add(std::uint64_t word) {
  hash = (std::rotl(hash, 27) ^ word) * 0x9e3779b97f4a7c15 + 1;
  hash ^= hash >> 29;
}

void Shape::add_alignment_of(std::uint64_t address) { add(std::countr_zero(address | 16)); }

// Two threads may write to one free entry. The shape that loses is remembered at its next refusal.
void remember(const Shape& shape, Step step) {
  const std::uint64_t key = key_of(shape);
  auto* entry = entry_for(key);
  if (entry == nullptr) return;
  *entry = key | static_cast<std::uint64_t>(step);
  if (shape.slot && !was_marked[*shape.slot].exchange(true))
    gpushim_gemm_filter[*shape.slot] = true;
}

std::optional<Step> recall(const Shape& shape) {
  if (shape.slot && !was_marked[*shape.slot]) return std::nullopt;
  const std::uint64_t key = key_of(shape);
  const auto* entry = entry_for(key);
  const std::uint64_t held = entry != nullptr ? entry->load() : 0;
  if ((held & ~kStepBits) != key) return std::nullopt;
  return static_cast<Step>(held & kStepBits);
}

void stop_diverting(const Shape& shape) {
  if (shape.slot) gpushim_gemm_filter[*shape.slot] = false;
}

void watch_matmuls() { gpushim_watching_matmuls = true; }

bool is_watching_matmuls() { return gpushim_watching_matmuls; }

}  // namespace gpushim::blas
