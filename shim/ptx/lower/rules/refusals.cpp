// Instructions that no sequence on an older GPU stands in for.
#include "ptx/lower/rule.hpp"

namespace gpushim::ptx {
namespace {

constexpr Rule refuse(std::string_view pattern, Needs needs, std::string_view reason) {
  return {pattern, needs, nullptr, reason};
}

constexpr std::string_view kClusters = "thread block clusters need sm_90";
constexpr std::string_view kTensorMaps = "tensor maps need the copy engine of sm_90 and PTX 8.0";
constexpr std::string_view kTransactions =
    "transaction counts need the mbarrier hardware of sm_90 and PTX 8.0";

constexpr Rule kRefusalRules[] = {
    refuse("wgmma", {90, {8, 0}, true, 100}, "warpgroup matrix products exist on sm_90a alone"),
    refuse("tcgen05", {100, {8, 6}, true, 120},
           "tensor memory exists in the sm_100 and sm_110 families alone"),
    refuse("multimem", {90, {8, 1}}, "multicast memory needs sm_90 and PTX 8.1"),
    refuse("clusterlaunchcontrol", {100, {8, 6}}, "cancelling a cluster's launch needs sm_100"),
    refuse("tensormap replace", {90, {8, 3}, true},
           "editing a tensor map needs the GPU that the code was built for"),
    refuse("tensormap", {90, {8, 3}}, kTensorMaps),
    refuse("cp tile::*|im2col::*|cta_group::*", {100, {8, 6}, true},
           "this mode of tensor copy needs the GPU that the code was built for"),
    refuse("cp tensor", {90, {8, 0}}, kTensorMaps),
    refuse("cp bulk cp_mask", {100, {8, 6}}, "masked bulk copies need sm_100"),
    refuse("cp bulk !prefetch|commit_group|wait_group", {90, {8, 0}},
           "bulk copies need the copy engine of sm_90 and PTX 8.0"),
    refuse("cp bulk shared::cta.global", {90, {8, 6}}, "this bulk copy needs PTX 8.6"),
    refuse("mbarrier expect_tx|complete_tx", {90, {8, 0}}, kTransactions),
    refuse("st|red async release|mmio", {100, {8, 7}}, "asynchronous releases need sm_100"),
    refuse("st|red async", {90, {8, 1}},
           "asynchronous stores into a cluster need sm_90 and PTX 8.1"),
    refuse("barrier cluster", {90, {7, 8}}, kClusters),
    refuse("mapa|getctarank", {90, {7, 8}}, kClusters),
    refuse("ld|st|atom|red|mbarrier shared::cluster", {90, {7, 8}}, kClusters),
    refuse("mov|cvt %clusterid|%nclusterid|%cluster_*|%is_explicit_cluster", {90, {7, 8}},
           kClusters),
    refuse("mov|cvt %reserved_smem_offset*", {80, {7, 6}}, "reserved shared memory needs sm_80"),
    refuse("mov|cvt %aggr_smem_size", {90, {8, 1}}, "this register needs sm_90 and PTX 8.1"),
    refuse("mov|cvt %current_graph_exec", {50, {8, 0}}, "device graph launch needs PTX 8.0"),
    refuse("atom b128", {90, {8, 3}}, "128-bit atomics need sm_90 and PTX 8.3"),
    refuse("ld|st b128 relaxed|acquire|release", {70, {8, 3}},
           "128-bit atomic loads and stores need sm_70 and PTX 8.3"),
    refuse("alloca|stacksave|stackrestore", {52, {7, 3}},
           "a dynamic stack needs sm_52 and PTX 7.3"),
    refuse("cvt rs", {100, {8, 7}, true, 110},
           "the manual does not define stochastic rounding closely enough to reproduce it"),
};

}  // namespace

Rules refusal_rules() { return kRefusalRules; }

}  // namespace gpushim::ptx
