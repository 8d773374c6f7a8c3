#include "plan/methods/translator.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <thread>

#include "image/container.hpp"
#include "support/scratch.hpp"
#include "toolchain/system_tools.hpp"

namespace gpushim::toolchain {
namespace {

constexpr std::string_view kModule = R"(.version 8.8
.target sm_90
.address_size 64
.global .u32 count;
.visible .entry counts() { red.global.add.u32 [count], 1; ret; }
.visible .entry waits(.param .u64 unused) { griddepcontrol.wait; ret; }
.visible .entry clusters() { barrier.cluster.arrive; ret; }
)";

class TranslatorTest : public InScratch {
 protected:
  plan::Translator translator(std::string_view text = kModule,
                              plan::Target target = {60, {12, 4}}) const {
    return {image::read_container(Bytes(text))->images.at(0), target, tools_in({scratch})};
  }
};

TEST_F(TranslatorTest, AHitHasAllThatTheMissHad) {
  const plan::Translation made = *translator().lower({});
  const plan::Translation found = *translator().lower({});
  EXPECT_FALSE(made.cached);
  EXPECT_TRUE(found.cached);
  EXPECT_EQ(found.entry.content, made.entry.content);
  EXPECT_EQ(found.entry.kind, image::Kind::kPtx);
  EXPECT_EQ(found.entry.arch, Arch{60});
  EXPECT_EQ(found.entry.ptx_version, (Version{8, 4}));
  EXPECT_EQ(found.entry.original.arch, Arch{90});
  ASSERT_EQ(found.kernels.size(), 3);
  EXPECT_FALSE(found.kernels[0].stub || found.kernels[0].refusal);
  EXPECT_TRUE(found.kernels[1].stub && found.kernels[1].griddepcontrol_removed);
  EXPECT_EQ(found.kernels[2].refusal.value().instruction, "barrier.cluster.arrive");
}

TEST_F(TranslatorTest, ContentsComeBackFromTheCache) {
  ASSERT_TRUE(translator().contents());
  plan::Translator second = translator();
  const plan::Contents& contents = **second.contents();
  EXPECT_EQ(contents.part_count, 3);
  EXPECT_THAT(contents.kernels, testing::ElementsAre("counts", "waits", "clusters"));
  EXPECT_EQ(contents.part_of.at("count"), contents.part_of.at("counts"));
  EXPECT_NE(contents.part_of.at("waits"), contents.part_of.at("counts"));
}

TEST_F(TranslatorTest, OtherContentPartGpuOrDriverIsAMiss) {
  ASSERT_TRUE(translator().lower({.part = 0}));
  const std::string copy(kModule);
  std::string changed = copy;
  changed[changed.find("], 1") + 3] = '2';
  EXPECT_TRUE(translator(copy).lower({.part = 0})->cached);
  EXPECT_FALSE(translator(changed).lower({.part = 0})->cached);
  EXPECT_FALSE(translator().lower({.part = 1})->cached);
  EXPECT_FALSE(translator().lower({})->cached);
  EXPECT_FALSE(translator(kModule, {61, {12, 4}}).lower({.part = 0})->cached);
  EXPECT_FALSE(translator(kModule, {60, {12, 2}}).lower({.part = 0})->cached);
}

TEST_F(TranslatorTest, SixtyFourThatStartTogetherTranslateOnce) {
  constexpr int kRanks = 64;
  std::string slow(kModule);
  for (int i = 0; i < 5000; ++i)
    slow += fmt::format(".entry k{}() {{ griddepcontrol.wait; }}\n", i);
  std::latch start(kRanks);
  std::atomic<int> made = 0;
  std::vector<std::jthread> ranks(kRanks);
  for (std::jthread& rank : ranks) {
    rank = std::jthread([&] {
      start.arrive_and_wait();
      made += translator(slow).lower({})->cached ? 0 : 1;
    });
  }
  ranks.clear();
  EXPECT_EQ(made, 1);
}

TEST_F(TranslatorTest, ARecordThatIsCutShortIsRefused) {
  const std::string record = plan::encode(*translator().lower({}));
  for (std::size_t size = 0; size <= record.size(); ++size) {
    plan::Translation translation{};
    ASSERT_EQ(plan::decode(record.substr(0, size), translation), size == record.size()) << size;
  }
}

}  // namespace
}  // namespace gpushim::toolchain
