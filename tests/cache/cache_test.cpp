#include "cache/cache.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "support/scratch.hpp"

namespace gpushim::cache {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr uid_t kAlice = 60001;
constexpr uid_t kBob = 60002;

std::string noise(std::size_t size, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

Digest key(int number) { return digest_of(std::to_string(number)); }

class CacheTest : public InScratch {
 protected:
  fs::path entry(int number) const { return folder / "kernels" / key(number).text(); }

  std::uintmax_t bytes_on_disk() const {
    std::uintmax_t total = 0;
    for (const auto& file : fs::directory_iterator(folder / "kernels"))
      total += file.path().filename() == "ledger" ? 0 : file.file_size();
    return total;
  }

  fs::path folder = scratch / "cache";
  Cache cache{folder, 1 << 20};
};

TEST_F(CacheTest, GivesBackWhatWasStoredAndKeepsItPrivate) {
  const auto descriptors = open_descriptors();
  EXPECT_EQ(cache.find(key(1)), std::nullopt);
  EXPECT_FALSE(cache.store(key(1), noise(5000)));
  EXPECT_EQ(cache.find(key(1)), noise(5000));
  EXPECT_EQ(cache.find(key(2)), std::nullopt);
  EXPECT_EQ(cache.usage().entries, 1);
  EXPECT_EQ(open_descriptors(), descriptors);
  for (const auto& file : fs::recursive_directory_iterator(scratch))
    EXPECT_EQ(file.status().permissions() & ~fs::perms::owner_all, fs::perms::none) << file;
}

TEST_F(CacheTest, AnEntryWithAnyByteChangedOrCutIsAMiss) {
  cache.store(key(1), noise(100));
  const std::string whole = read(entry(1));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 1;
    for (const std::string& damaged : {changed, whole.substr(0, at)}) {
      write(entry(1), damaged);
      ASSERT_EQ(cache.find(key(1)), std::nullopt) << at;
    }
  }
  cache.store(key(1), "again");
  EXPECT_EQ(cache.find(key(1)), "again");
}

TEST_F(CacheTest, AnEntryUnderAnotherNameIsAMiss) {
  cache.store(key(1), "one");
  fs::copy(entry(1), entry(2));
  EXPECT_EQ(cache.find(key(2)), std::nullopt);
}

TEST_F(CacheTest, ALinkIsNeitherReadNorWrittenThrough) {
  cache.store(key(1), "one");
  fs::rename(entry(1), scratch / "outside");
  const std::string outside = read(scratch / "outside");
  fs::remove(folder / "kernels/ledger");
  for (const fs::path& link : {entry(1), fs::path(entry(1)) += ".new", folder / "kernels/ledger"})
    fs::create_symlink(scratch / "outside", link);
  EXPECT_EQ(cache.find(key(1)), std::nullopt);
  EXPECT_FALSE(cache.store(key(1), "two"));
  EXPECT_EQ(cache.find(key(1)), "two");
  EXPECT_EQ(read(scratch / "outside"), outside);
}

TEST_F(CacheTest, ALinkInPlaceOfTheSubfolderIsRefused) {
  cache.store(key(1), "one");
  fs::rename(folder / "kernels", scratch / "moved");
  fs::create_directory_symlink(scratch / "moved", folder / "kernels");
  EXPECT_EQ(cache.find(key(1)), std::nullopt);
  EXPECT_THAT(cache.store(key(2), "two").value().message, HasSubstr("is a link"));
}

TEST_F(CacheTest, APipeInPlaceOfAnEntryIsAMiss) {
  cache.store(key(1), "one");
  ASSERT_EQ(mkfifo(entry(2).c_str(), 0600), 0);
  EXPECT_EQ(cache.find(key(2)), std::nullopt);
}

TEST_F(CacheTest, WhatOthersCanWriteIsNotTrusted) {
  cache.store(key(1), "one");
  for (const fs::path& path : {entry(1), folder / "kernels"}) {
    for (const fs::perms bit : {fs::perms::group_write, fs::perms::others_write}) {
      fs::permissions(path, bit, fs::perm_options::add);
      EXPECT_EQ(cache.find(key(1)), std::nullopt) << path;
      fs::permissions(path, bit, fs::perm_options::remove);
      EXPECT_EQ(cache.find(key(1)), "one");
    }
  }
}

TEST_F(CacheTest, TheEntriesUsedLongestAgoGoFirst) {
  const Cache small(folder, 120'000);
  for (int number = 0; number < 9; ++number) {
    small.store(key(number), noise(10'000, number));
    fs::last_write_time(entry(number), fs::file_time_type::clock::now() - 1h + number * 1min);
  }
  ASSERT_TRUE(small.find(key(0)));
  small.store(key(9), noise(25'000));
  for (const int number : {0, 5, 6, 7, 8, 9}) EXPECT_TRUE(small.has(key(number))) << number;
  for (const int number : {1, 2}) EXPECT_FALSE(small.has(key(number))) << number;
}

TEST_F(CacheTest, StaysWithinItsLimitEvenIfTheLedgerIsDamaged) {
  const Cache small(folder, 50'000);
  for (int number = 0; number < 100; ++number) {
    ASSERT_FALSE(small.store(key(number), noise(100 * number, number)));
    ASSERT_LE(bytes_on_disk(), 50'000);
    if (number % 7 == 0) write(folder / "kernels/ledger", std::string(16, '\0'));
  }
  EXPECT_THAT(small.store(key(0), noise(60'000)).value().message, HasSubstr("GPUSHIM_CACHE_SIZE"));
}

TEST_F(CacheTest, ASmallEntryCountsAsABlock) {
  const Cache ten_blocks(folder, 40 << 10);
  for (int number = 0; number < 30; ++number) ten_blocks.store(key(number), "small");
  EXPECT_THAT(ten_blocks.usage().entries, testing::AnyOf(9, 10));
}

TEST_F(CacheTest, KilledWritersLeaveNoWrongEntryAndNoLock) {
  const std::string content = noise(200'000);
  for (int round = 0; round < 20; ++round) {
    const pid_t writer = fork();
    while (writer == 0 && getppid() != 1) {
      const Turn turn = cache.take_turn(key(1), 1h);
      cache.store(key(1), content);
    }
    if (writer == 0) _exit(0);
    ASSERT_GT(writer, 0);
    std::this_thread::sleep_for(round * 300us);
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    EXPECT_EQ(cache.find(key(1)).value_or(content), content);
  }
  const Turn turn = cache.take_turn(key(1), 1h);
  EXPECT_FALSE(cache.store(key(1), "last"));
  EXPECT_EQ(cache.find(key(1)), "last");
  EXPECT_EQ(bytes_on_disk(), fs::file_size(entry(1)));
}

TEST_F(CacheTest, AHolderThatNeverFinishesIsNotAwaitedForEver) {
  const Turn stuck = cache.take_turn(key(1), 1h);
  const Turn impatient = cache.take_turn(key(1), 10ms);
  EXPECT_FALSE(cache.store(key(1), "one"));
}

TEST_F(CacheTest, AFailedWriteIsAnErrorAndLeavesNothing) {
  const auto store_with_little_room = [&] {
    const rlimit little{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &little);
    _exit(cache.store(key(1), noise(5000)) ? 7 : 0);
  };
  EXPECT_EXIT(store_with_little_room(), testing::ExitedWithCode(7), "");
  EXPECT_EQ(bytes_on_disk(), 0);
}

class SeveralUsers : public CacheTest {
 protected:
  void SetUp() override {
    if (seteuid(kAlice) != 0 || seteuid(0) != 0) GTEST_SKIP() << "only root can act as other users";
    fs::permissions(scratch, fs::perms(0755));
  }

  static auto as(uid_t user, auto action) {
    EXPECT_EQ(seteuid(user), 0);
    auto result = action();
    EXPECT_EQ(seteuid(0), 0);
    return result;
  }

  void open_for_reading() const {
    fs::permissions(folder, fs::perms(0055), fs::perm_options::add);
    for (const auto& file : fs::recursive_directory_iterator(folder))
      fs::permissions(file, fs::perms(0755));
  }
};

TEST_F(SeveralUsers, EachHasItsOwnPartOfAFolderThatAllCanWrite) {
  fs::create_directory(folder);
  fs::permissions(folder, fs::perms::all);
  EXPECT_FALSE(as(kAlice, [&] { return cache.store(key(1), "Alice's"); }));
  EXPECT_EQ(fs::status(folder / "kernels-60001").permissions(), fs::perms::owner_all);
  EXPECT_EQ(as(kAlice, [&] { return cache.find(key(1)); }), "Alice's");
  open_for_reading();
  for (const char* name : {"kernels", "kernels-60002"}) {
    fs::rename(folder / "kernels-60001", folder / name);
    EXPECT_EQ(as(kBob, [&] { return cache.find(key(1)); }), std::nullopt);
    fs::rename(folder / name, folder / "kernels-60001");
  }
  fs::rename(folder / "kernels-60001", folder / "kernels-60002");
  EXPECT_THAT(as(kBob, [&] { return cache.store(key(1), "Bob's"); }).value().message,
              HasSubstr("belongs to another user"));
}

TEST_F(SeveralUsers, AllCanReadWhatRootHasSharedAndNoneCanClearIt) {
  cache.store(key(1), "root's");
  open_for_reading();
  EXPECT_EQ(as(kBob, [&] { return cache.clear(); })->entries, 0);
  EXPECT_EQ(as(kBob, [&] { return cache.find(key(1)); }), "root's");
  EXPECT_TRUE(as(kBob, [&] { return cache.store(key(2), "Bob's"); }));
}

}  // namespace
}  // namespace gpushim::cache
