// The interpreter's memory is sequentially consistent, so order is judged on the lowered text.
#include <gtest/gtest.h>

#include <algorithm>

#include "cases/recipe.hpp"
#include "ptx/support.hpp"

namespace gpushim::cases {
namespace {

constexpr ptx::Target kTargets[] = {{50, {8, 8}}, {60, {8, 8}}, {70, {8, 8}}, {75, {6, 3}},
                                    {80, {7, 0}}, {80, {8, 8}}, {90, {8, 0}}, {90, {8, 8}}};

enum Scope { kNone, kBlock, kCluster, kGpu, kSystem };

// What the manual promises of one instruction.
struct Effect {
  bool fence = false, reads = false, writes = false;
  bool acquires = false, releases = false, sequential = false;
  Scope scope = kNone;  // none for a weak access

  Effect(const Opcode& opcode, int sm) {
    const std::string& name = opcode.name();
    const bool barrier = opcode.has("mbarrier"),
               waits = !opcode.which("test_wait try_wait").empty();
    const bool atomic = name == "atom" || name == "red" || (barrier && !waits);
    const bool unqualified = opcode.which("relaxed acquire release acq_rel sc").empty();
    fence = (name == "fence" || name == "membar") && !opcode.has("proxy");
    reads = name == "ld" || atomic || waits;
    writes = name == "st" || atomic;
    sequential = name == "membar" || opcode.has("sc");
    const bool both = sequential || opcode.has("acq_rel") || (fence && unqualified);
    acquires = both || opcode.has("acquire") || (waits && unqualified);
    releases = both || opcode.has("release") || (barrier && !waits && unqualified);

    if (atomic) scope = kGpu;
    if (barrier || opcode.has("cta")) scope = kBlock;
    // An mbarrier is in shared memory, which only its own block reaches before sm_90.
    if (opcode.has("cluster")) scope = barrier && sm < 90 ? kBlock : kCluster;
    if (opcode.has("gpu") || opcode.has("gl")) scope = kGpu;
    if (opcode.has("sys") || opcode.has("volatile")) scope = kSystem;
  }
};

// The fences and accesses of `text`, in order.
std::vector<Effect> effects_in(const std::string& text, int sm) {
  std::vector<Effect> effects;
  const std::string words = replaced(replaced(replaced(text, "\n", " "), "\t", " "), ";", " ");
  for (const std::string_view word : split(words, ' ')) {
    if (word.find('.') == word.npos) continue;
    const Effect effect(Opcode(std::string(word)), sm);
    if (effect.fence || effect.reads || effect.writes) effects.push_back(effect);
  }
  return effects;
}

// What `effects` lack of `wanted`, or nothing.
std::string weakness(const Effect& wanted, const std::vector<Effect>& effects) {
  const auto fenced = [&](auto first, auto last, bool acquire, bool release) {
    return std::any_of(first, last, [&](const Effect& e) {
      return e.fence && e.scope >= wanted.scope && e.acquires >= acquire && e.releases >= release &&
             e.sequential >= wanted.sequential;
    });
  };
  if (wanted.fence) {
    return fenced(effects.begin(), effects.end(), wanted.acquires, wanted.releases) ? ""
                                                                                    : "a fence";
  }
  int accesses = 0;
  for (auto at = effects.begin(); at != effects.end(); ++at) {
    // The load before a compare-and-swap loop is only a guess.
    if (at->fence || at->writes != wanted.writes) continue;
    ++accesses;
    if (at->scope < wanted.scope) return "scope";
    if (wanted.releases && !at->releases && !fenced(effects.begin(), at, false, true)) {
      return "release";
    }
    if (wanted.acquires && !at->acquires && !fenced(at, effects.end(), true, false)) {
      return "acquire";
    }
  }
  return accesses == 0 ? "the access" : "";
}

void expect_no_weaker(std::string_view pattern, int lowest_sm = 50) {
  for (const std::string& statement : spellings(pattern)) {
    const Opcode opcode(statement.substr(0, statement.find(' ')));
    const std::string module = fmt::format("{}{}", ptx::kHeader, ptx::kernel("k", statement + ';'));
    for (const auto& [sm, max_ptx, accesses] : kTargets) {
      if (sm < lowest_sm) continue;
      const std::string text = ptx::lowered(module, sm, max_ptx).text;
      EXPECT_EQ(weakness(Effect(opcode, sm), effects_in(text, sm)), "") << statement << '\n'
                                                                        << text;
    }
  }
}

TEST(Order, IsKeptByLoadsAndStores) {
  expect_no_weaker("ld.<relaxed|acquire>.<cta|cluster|gpu|sys><|.global|.shared>.u32 %r0, [%d1]");
  expect_no_weaker("st.<relaxed|release>.<cta|cluster|gpu|sys><|.global|.shared>.u32 [%d1], %r0");
  expect_no_weaker("ld.<volatile|acquire.gpu>.global.v4.u64 {%d0,%d1,%d2,%d3}, [%d4]");
  expect_no_weaker("st.<volatile|release.sys>.global.v4.u64 [%d4], {%d0,%d1,%d2,%d3}");
  expect_no_weaker("ld.acquire.gpu.global.L1::evict_last.L2::cache_hint.u32 %r0, [%d1], %d2");
  expect_no_weaker("<ld.mmio.relaxed.sys.u32 %r0, [%d1]|st.mmio.relaxed.sys.u32 [%d1], %r0>");
}

TEST(Order, IsKeptByFences) {
  expect_no_weaker("fence<|.sc|.acq_rel|.acquire|.release>.<cta|cluster|gpu|sys>");
  expect_no_weaker("fence.<mbarrier_init.release|release.sync_restrict::shared::cta>.cluster");
  expect_no_weaker("fence.acquire.sync_restrict::shared::cluster.cluster");
}

TEST(Order, IsKeptByAtomicsAndTheLoopsThatReplaceThem) {
  const std::string operations =
      ".global.<add.u32 %r0, [%d1], 1|add.noftz.bf16 %h0, [%d1], %h1|add.f64 %fd0, [%d1], %fd1|"
      "add.noftz.bf16x2 %r0, [%d1], %r1|cas.b16 %h0, [%d1], %h1, %h2|"
      "add.v2.f32 {%f0,%f1}, [%d1], {%f2,%f3}>";
  expect_no_weaker("atom<|.relaxed|.acquire|.release|.acq_rel><|.cta|.cluster|.gpu>" + operations);
  expect_no_weaker("atom<|.acquire|.release>.sys" + operations, 60);
  expect_no_weaker("red<|.release><|.cta|.cluster>.global.add.<u32|noftz.bf16x2> [%d1], %r0");
}

TEST(Order, IsKeptByMbarriers) {
  expect_no_weaker(
      "mbarrier.<arrive|arrive_drop><|.release.cta|.relaxed.cta|.release.cluster>.shared.b64 "
      "%d0, [%r1]<|, 2>");
  expect_no_weaker(
      "mbarrier.<test_wait|try_wait><|.acquire.cta|.relaxed.cta|.acquire.cluster>.shared.b64 "
      "%p0, [%r1], %d1",
      70);
  expect_no_weaker("mbarrier.test_wait.shared.b64 %p0, [%r1], %d1");
}

TEST(Order, JudgeNamesWhatAWeakerSequenceLacks) {
  const std::tuple<const char*, const char*, const char*> rows[] = {
      {"ld.acquire.gpu.u32", "membar.gl; ld.volatile.u32", "acquire"},
      {"ld.acquire.gpu.u32", "ld.volatile.u32; membar.cta", "acquire"},
      {"st.release.sys.u32", "st.volatile.u32; membar.sys", "release"},
      {"st.relaxed.cta.u32", "st.u32", "scope"},
      {"atom.cluster.add.u32", "atom.cta.add.u32", "scope"},
      {"fence.sc.gpu", "fence.acq_rel.gpu", "a fence"},
      {"st.relaxed.cta.u32", "", "the access"},
  };
  for (const auto& [wanted, text, lack] : rows) {
    EXPECT_EQ(weakness(Effect(Opcode(wanted), 60), effects_in(text, 60)), lack) << text;
  }
}

}  // namespace
}  // namespace gpushim::cases
