#include "launch/shortcuts.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <thread>

namespace gpushim::launch {
namespace {

using Way = Shortcut::Way;

void* handle(std::uintptr_t number) { return reinterpret_cast<void*>(16 * number); }

TEST(Shortcuts, OneThatWasWorkedOutBeforeAChangeIsNotFoundAfterIt) {
  const auto table = std::make_unique<Shortcuts>();
  const std::uint64_t era = table->era();
  table->add(era, handle(1), nullptr, {Way::kLaunch, handle(2)});
  EXPECT_EQ(table->find(handle(1)).kernel, handle(2));
  EXPECT_EQ(table->find(handle(1), handle(3)).way, Way::kUnknown);
  table->forget_all();
  table->add(era, handle(4), nullptr, {Way::kLaunch, handle(5)});
  EXPECT_EQ(table->find(handle(1)).way, Way::kUnknown);
  EXPECT_EQ(table->find(handle(4)).way, Way::kUnknown);
}

TEST(Shortcuts, ThreadsThatOverwriteEachOtherNeverFindAnotherKernels) {
  constexpr std::uintptr_t kMoreThanFit = 50'000;
  const auto table = std::make_unique<Shortcuts>();
  std::atomic<int> right = 0;
  std::atomic<int> wrong = 0;
  const auto work = [&] {
    for (std::uintptr_t number = 1; number < kMoreThanFit; ++number) {
      table->add(table->era(), handle(number), nullptr,
                 {Way::kHost, handle(number), handle(number)});
      const Shortcut found = table->find(handle(number / 2 + 1));
      if (found.way == Way::kUnknown) continue;
      ++(found.kernel == handle(number / 2 + 1) && found.helper == found.kernel ? right : wrong);
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_GT(right, 0);
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace gpushim::launch
