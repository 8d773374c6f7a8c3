#include "checks/families.hpp"

#include <algorithm>

#include "plan/names.hpp"
#include "ptx/families.hpp"

namespace gpushim::checks {
namespace {

using enum ptx::Family;
namespace method = plan::method;

constexpr Family kReplaced[] = {
    {name_of(kMatrices), "tensor-core products and loads"},
    {name_of(kArithmetic), "arithmetic on 16-bit floats"},
    {name_of(kComparisons), "comparisons of 16-bit floats"},
    {name_of(kConversions), "conversions of small floats"},
    {name_of(kIntegers), "dot products and bit fields"},
    {name_of(kAccesses), "loads, stores, copies, fences"},
    {name_of(kAtomics), "atomic updates of memory"},
    {name_of(kBarriers), "barriers in shared memory"},
    {name_of(kWarps), "sums and votes across a warp"},
};

constexpr Family kLifted[] = {
    {name_of(kLiftedIntegers), "integers and bits"},
    {name_of(kLiftedFloats), "32-bit and 64-bit floats"},
    {name_of(kLiftedHalves), "16-bit floats"},
    {name_of(kLiftedConversions), "conversions"},
    {name_of(kLiftedMemory), "loads, stores and atomics"},
    {name_of(kLiftedWarps), "shuffles, votes and barriers"},
    {name_of(kLiftedMatrices), "tensor-core products and loads"},
    {name_of(kLiftedCopies), "asynchronous copies"},
    {name_of(kLiftedMaxwell), "code for Maxwell and Pascal"},
};

constexpr Family kLoading[] = {
    {method::kLowerVersion, "PTX newer than the driver"},
    {method::kLowerTarget, "PTX for another GPU"},
    {method::kRecoverPtx, "PTX kept inside machine code"},
    {method::kLift, "machine code for another GPU"},
    {method::kSpillShared, "more shared memory than there is"},
};

constexpr Family kGemm[] = {
    {method::kCublasRetry, "asking cuBLAS another way"},
    {method::kCublasConvert, "converting for cuBLAS"},
    {method::kCublasKernel, "gpushim's own kernel"},
};

constexpr Family kAssumed[] = {
    {"native", "the GPU matches gpushim's models"},
    {"in-step", "old code's warps stay in step", name_of(kLiftedMaxwell)},
    {"sibling", "a sibling GPU's code runs", method::kSibling},
    {"fat-binaries", "the driver takes gpushim's files"},
    {"lazy-errors", "a library's error shows"},
    {"capture", "code loads during a capture"},
    {"context-ids", "a reset context gets a new id"},
    {"cublas-refusals", "what cuBLAS refuses is served"},
    {"toolkits", "old runtimes, newer compilers"},
};

constexpr Family kTimings[] = {{kSpeed, "timings"}};

using Refusal = Section::Refusal;

constexpr Section kSections[] = {
    {"instructions", "Instructions that gpushim replaces", Refusal::kAnyFailure, kReplaced},
    {"lifting", "Machine code that it lifts from other GPUs", Refusal::kAnyFailure, kLifted},
    {"loading", "Repairs, by each way of loading code", Refusal::kWrongResult, kLoading},
    {"gemm", "Matrix products that cuBLAS refuses", Refusal::kAnyFailure, kGemm},
    {"assumptions", "What gpushim assumes of GPUs and drivers", Refusal::kOnlyIfNamed, kAssumed},
    {kSpeed, "Speed", Refusal::kOnlyIfNamed, kTimings},
};

}  // namespace

std::span<const Section> sections() { return kSections; }

const Section& section_of(std::string_view family) {
  for (const Section& section : kSections) {
    if (std::ranges::count(section.families, family, &Family::name) > 0) return section;
  }
  throw std::logic_error("no section has the family " + std::string(family));
}

std::string_view to_refuse(const Finding& finding) {
  const Section& section = section_of(finding.family);
  const Family& family = *std::ranges::find(section.families, finding.family, &Family::name);
  if (!finding.is_failure()) return {};
  if (section.refusal == Refusal::kOnlyIfNamed) return family.refuses;
  const bool counts =
      section.refusal == Refusal::kAnyFailure || finding.verdict == Finding::Verdict::kWrong;
  return counts ? family.name : "";
}

}  // namespace gpushim::checks
