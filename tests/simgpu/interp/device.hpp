#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "base/text.hpp"
#include "interp/program.hpp"

namespace simgpu::interp::test {

using u32 = std::uint32_t;
using u64 = std::uint64_t;
using Words = std::vector<u32>;
using Values = std::vector<u64>;

class HostMemory : public Memory {
 public:
  ~HostMemory() override;
  std::optional<Range> find(u64 address) const override;
  u64 allocate(std::size_t size, std::size_t alignment) override;
  void release(u64 address) override;
  std::size_t allocations() const { return sizes_.size(); }

 private:
  std::map<u64, u64> sizes_;
};

// A kernel `k` made of `body`, which finds these registers set:
//   data   the address of the words that run() was given      own   data + 4 * thread
//   tid    %tid.x                                              thread  its number in the grid
// and may use p0-p7, h0-h7 (16 bits), r0-r63 (32), d0-d7 (64) and q0-q3 (128).
struct Job {
  std::string body;
  unsigned threads = 1;
  unsigned blocks = 1;
  std::string before;  // at module scope
  std::vector<std::string> other_units;
  std::size_t dynamic_shared_bytes = 0;
  int sm = 90;
};

std::string module_of(const std::string& text);
// The words as the kernel left them. A fault fails the test.
Words run(const Job& job, Words data);
// The same for a kernel in a whole module, whose one parameter is the address of the words.
Words run_kernel(const std::string& ptx, const std::string& name, unsigned threads, unsigned blocks,
                 Words data, int sm = 90);
Fault fault_of(const Job& job, Words data = Words(64));

// Runs `instruction` once for each element of the inputs, which it reads as a, b and c, and
// gives what it wrote to d. `widths` are those of d, a, b and c in bits: 1 is a predicate.
Values evaluate(const std::string& instruction, const std::vector<unsigned>& widths,
                const std::vector<Values>& inputs);

// An instruction with literal operands, whose destination is p0, h0, r0 or d0.
struct Example {
  std::string instruction;
  u64 expected;
};
void expect_results(const std::vector<Example>& examples);

template <typename Function>
Words tabulate(unsigned count, Function function) {
  Words words(count);
  for (unsigned i = 0; i < count; ++i) words[i] = function(i);
  return words;
}

}  // namespace simgpu::interp::test
