#include "simgpu/interp/device.hpp"

#include <algorithm>
#include <stdexcept>

namespace simgpu::interp::test {
namespace {

std::vector<std::string> units_of(const Job& job) {
  std::vector<std::string> units = job.other_units;
  units.insert(units.begin(), module_of(fmt::format(R"({}
.visible .entry k(.param .u64 pointer) {{
  .reg .pred p<8>; .reg .b16 h<8>; .reg .b32 r<64>, tid, thread; .reg .b64 d<8>, data, own; .reg .b128 q<4>;
  ld.param.u64 data, [pointer]; mov.u32 tid, %tid.x; mov.u32 r62, %ctaid.x; mov.u32 r63, %ntid.x;
  mad.lo.u32 thread, r62, r63, tid; mad.wide.u32 own, thread, 4, data;
{}
}}
)",
                                                    job.before, job.body)));
  return units;
}

std::optional<Fault> launch(const std::vector<std::string>& units, const std::string& name,
                            const Job& job, Words& data) {
  HostMemory memory;
  auto program = Program::load(units, job.sm, memory);
  if (!program) throw std::runtime_error(program.error().message);
  const u64 address = memory.allocate(data.size() * 4, 256);
  std::memcpy(reinterpret_cast<void*>(address), data.data(), data.size() * 4);
  const auto kernels = (*program)->kernels();
  auto fault = (*program)->run(std::ranges::find(kernels, name, &Kernel::name) - kernels.begin(),
                               {{job.blocks, 1, 1},
                                {job.threads, 1, 1},
                                job.dynamic_shared_bytes,
                                std::as_bytes(std::span(&address, 1))});
  std::memcpy(data.data(), reinterpret_cast<void*>(address), data.size() * 4);
  return fault;
}

}  // namespace

HostMemory::~HostMemory() {
  for (const auto& [address, size] : sizes_) std::free(reinterpret_cast<void*>(address));
}

std::optional<Range> HostMemory::find(u64 address) const {
  auto found = sizes_.upper_bound(address);
  if (found == sizes_.begin()) return std::nullopt;
  --found;
  if (address - found->first >= found->second) return std::nullopt;
  return Range{found->first, found->second};
}

u64 HostMemory::allocate(std::size_t size, std::size_t alignment) {
  void* bytes = std::aligned_alloc(alignment, (size / alignment + 1) * alignment);
  std::memset(bytes, 0, size);
  return sizes_.emplace(reinterpret_cast<u64>(bytes), size).first->first;
}

void HostMemory::release(u64 address) {
  sizes_.erase(address);
  std::free(reinterpret_cast<void*>(address));
}

std::string module_of(const std::string& text) {
  return ".version 9.0\n.target sm_90\n.address_size 64\n" + text;
}

Words run(const Job& job, Words data) {
  if (const auto fault = launch(units_of(job), "k", job, data))
    throw std::runtime_error(fault->message);
  return data;
}

Words run_kernel(const std::string& ptx, const std::string& name, unsigned threads, unsigned blocks,
                 Words data, int sm) {
  if (const auto fault =
          launch({ptx}, name, {.threads = threads, .blocks = blocks, .sm = sm}, data))
    throw std::runtime_error(fault->message);
  return data;
}

Fault fault_of(const Job& job, Words data) {
  if (const auto fault = launch(units_of(job), "k", job, data)) return *fault;
  throw std::runtime_error("no fault in: " + job.body);
}

Values evaluate(const std::string& instruction, const std::vector<unsigned>& widths,
                const std::vector<Values>& inputs) {
  const unsigned count = inputs.empty() ? 1 : inputs[0].size();
  const unsigned blocks = (count + 31) / 32;
  Words data(blocks * 32 * 8);
  std::string body = "mad.wide.u32 own, thread, 32, data;";
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    body += fmt::format(".reg .b{} {}; ld.b{} {}, [own+{}];", widths[i + 1], "abc"[i],
                        widths[i + 1], "abc"[i], 8 * (i + 1));
    for (unsigned n = 0; n < count; ++n) std::memcpy(&data[n * 8 + 2 * (i + 1)], &inputs[i][n], 8);
  }
  body += widths[0] == 1
              ? fmt::format(".reg .pred d;{}; @d st.b8 [own], 1;", instruction)
              : fmt::format(".reg .b{} d;{}; st.b{} [own], d;", widths[0], instruction, widths[0]);
  data = run({body, 32, blocks}, data);
  Values results(count);
  for (unsigned n = 0; n < count; ++n) std::memcpy(&results[n], &data[n * 8], 8);
  return results;
}

void expect_results(const std::vector<Example>& examples) {
  const std::map<std::string, std::string> stores = {{" p0", "@p0 st.b8 [data], 1;"},
                                                     {" h0", "st.b16 [data], h0;"},
                                                     {" r0", "st.b32 [data], r0;"},
                                                     {" d0", "st.b64 [data], d0;"}};
  for (const auto& [instruction, expected] : examples) {
    std::string body = instruction + ';';
    for (const auto& [name, store] : stores) {
      if (instruction.find(name + ',') != std::string::npos) body += store;
    }
    const Words words = run({body}, Words(2));
    EXPECT_EQ(gpushim::hex(u64{words[1]} << 32 | words[0]), gpushim::hex(expected)) << instruction;
  }
}

}  // namespace simgpu::interp::test
