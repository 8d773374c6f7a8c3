#pragma once

#include <span>

#include "prepare/preparation.hpp"

namespace gpushim::command {

struct JobResults {
  std::vector<std::optional<Prepared>> prepared;  // for each job, unless it was not started
  // If the cache filled up, about how large it would have to be.
  std::optional<std::uint64_t> size_needed;
};

// Shows its progress, and stops before the cache would drop entries that it has just made.
JobResults run_jobs(std::span<const Job* const> jobs, const toolchain::Places& places,
                    unsigned threads);

// What to do about a cache that is smaller than this.
std::string larger_cache_advice(std::uint64_t size_needed);

}  // namespace gpushim::command
