#include "prepare/job_queue.hpp"

#include <numeric>
#include <random>

#include "cache.hpp"
#include "common/parallel.hpp"
#include "common/progress.hpp"

namespace gpushim::command {
namespace {

std::size_t weight_of(const Job& job) {
  return job.plan.methods.empty() ? 0 : job.plan.image->unpacked_size;
}

// What the entries of this run take in the cache, and what all of them will.
class Footprint {
 public:
  Footprint(const toolchain::Places& places, std::size_t total_weight)
      : cache_(places.cache, places.cache_size),
        room_(cache::Store::kept_of(places.cache_size)),
        total_weight_(total_weight) {}

  // True the first time that it seems they will not fit.
  bool add(const Job& job, const Prepared& prepared) {
    const std::lock_guard lock(mutex_);
    weight_ += weight_of(job);
    for (const cache::Digest& key : prepared.keys) {
      if (counted_.insert(key.text()).second) bytes_ += cache_.size_of(key).value_or(0);
    }
    return has_sample() && bytes_for(total_weight_) > room_ && !std::exchange(has_warned_, true);
  }

  // Once one is turned away, so are all later ones.
  bool admits(const Job& job) {
    const std::lock_guard lock(mutex_);
    admitted_ += weight_of(job);
    is_full_ = is_full_ || (has_sample() ? bytes_for(admitted_) : bytes_) > room_;
    return !is_full_;
  }

  // With a margin, for the estimate and for what a full cache gives up.
  std::uint64_t size_needed() {
    const std::lock_guard lock(mutex_);
    return bytes_for(total_weight_) / 4 * 5;
  }

 private:
  bool has_sample() const { return weight_ >= total_weight_ / 20; }
  std::uint64_t bytes_for(std::size_t weight) const {
    return static_cast<std::uint64_t>(1.0 * bytes_ * weight / std::max<std::size_t>(weight_, 1));
  }

  std::mutex mutex_;
  const cache::Cache cache_;
  const std::uint64_t room_;
  const std::size_t total_weight_;
  std::set<std::string> counted_;
  std::uint64_t bytes_ = 0;
  std::size_t weight_ = 0;  // of the jobs that are done
  std::size_t admitted_ = 0;
  bool is_full_ = false;
  bool has_warned_ = false;
};

}  // namespace

JobResults run_jobs(std::span<const Job* const> jobs, const toolchain::Places& places,
                    unsigned threads) {
  // A library keeps like modules together, and the estimates need a fair sample. The order is the
  // same each time, so a second run first passes over what is done.
  std::vector<std::size_t> order(jobs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937());  // NOLINT(*-msc51-cpp, *-random-generator-seed)
  std::size_t total = 0;
  for (const Job* job : jobs) total += weight_of(*job);

  Progress progress(total);
  Footprint footprint(places, total);
  JobResults results{std::vector<std::optional<Prepared>>(jobs.size())};
  in_parallel(jobs.size(), threads, [&](std::size_t turn) {
    const Job& job = *jobs[order[turn]];
    std::size_t left = weight_of(job);
    if (left > 0 && !footprint.admits(job)) return;
    const auto& prepared = results.prepared[order[turn]] =
        run_job(job, places, [&](std::size_t parts_left, bool was_cached) {
          const std::size_t share = left / (parts_left + 1);
          left -= share;
          was_cached ? progress.skip(share) : progress.advance(share);
        });
    progress.skip(left);
    if (footprint.add(job, *prepared)) {
      progress.tell(fmt::format("gpushim: this will not fit in the cache's {}. {}",
                                size_words(places.cache_size),
                                larger_cache_advice(footprint.size_needed())));
    }
  });
  if (!std::ranges::all_of(results.prepared, [](const auto& one) { return one.has_value(); }))
    results.size_needed = footprint.size_needed();
  return results;
}

std::string larger_cache_advice(std::uint64_t size_needed) {
  const int shift = size_needed >> 30 > 0 ? 30 : 20;
  return fmt::format(
      "Set GPUSHIM_CACHE_SIZE={}{} for prepare and for your programs, or prepare a trace, which "
      "has only the kernels that they use.",
      (size_needed >> shift) + 1, shift == 30 ? 'G' : 'M');
}

}  // namespace gpushim::command
