#include "toolchain/processors.hpp"

#include <sched.h>

#include <future>

#include "support/scratch.hpp"

namespace gpushim::toolchain {
namespace {

class Processors : public InScratch {
 protected:
  void SetUp() override {
    all = usable_processors(scratch);
    if (all < 2) GTEST_SKIP() << "one processor cannot be limited";
  }

  void put(const std::string& path, std::string_view text) {
    fs::create_directories((scratch / path).parent_path());
    write(scratch / path, text);
  }

  unsigned all = 0;
};

TEST_F(Processors, AreThoseOfTheThreadsAffinity) {
  const auto pinned = [&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    return usable_processors(scratch);
  };
  EXPECT_EQ(std::async(std::launch::async, pinned).get(), 1);
}

TEST_F(Processors, KeepWithinTheQuotaOfEveryCgroupAbove) {
  put("proc/self/cgroup", "0::/job/step\n");
  put("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(usable_processors(scratch), all);
  for (const char* limit : {"150000 100000\n", "1000 100000\n"}) {
    put("sys/fs/cgroup/job/cpu.max", limit);
    EXPECT_EQ(usable_processors(scratch), 1);
  }
}

TEST_F(Processors, KeepWithinAnOldContainersQuota) {
  put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(usable_processors(scratch), all);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(usable_processors(scratch), 1);
}

}  // namespace
}  // namespace gpushim::toolchain
