#include "modules/link_record.hpp"

#include <mutex>
#include <set>

#include "base/record_format.hpp"
#include "base/shared_state.hpp"
#include "cache/digest.hpp"
#include "image/elf.hpp"

namespace gpushim::plan {

// Other builds read these records, so a change of fields needs a new kLinkMark. Templates of
// record_format.hpp find them by their arguments' namespace.
static void fields(auto& visit, Is<plan::KernelPlan> auto& kernel_plan) {
  auto& [original_sm, refusal, left_out, serialised, emulated, status, cause, method, fault, host,
         parameter_block, static_shared_bytes] = kernel_plan;
  visit(original_sm, refusal, left_out, serialised, emulated, status, cause, method);
}

}  // namespace gpushim::plan

namespace gpushim::modules {

static void fields(auto& visit, Is<LinkRecord> auto& record) {
  auto& [gpu, heard, kernel_plans] = record;
  visit(gpu, heard, kernel_plans);
}

namespace {

constexpr std::string_view kLinkMark = "gs1";
constexpr std::size_t kLinkSizeAt = EI_PAD + kLinkMark.size();
static_assert(kLinkSizeAt + sizeof(std::uint32_t) == EI_NIDENT);

// These follow the record if there are any, so a build that knows nothing of them rejects it.
using ParameterBlocks = std::unordered_map<std::string, std::vector<ptx::Extent>>;

std::string encode_link_record(const LinkRecord& record) {
  ParameterBlocks blocks;
  for (const auto& [kernel, kernel_plan] : record.kernel_plans) {
    if (!kernel_plan.parameter_block.empty()) blocks[kernel] = kernel_plan.parameter_block;
  }
  return write_record(record) + (blocks.empty() ? "" : write_record(blocks));
}

bool decode_link_record(std::string_view encoded, LinkRecord& record) {
  RecordReader reader(encoded);
  reader(record);
  ParameterBlocks blocks;
  if (!reader.read_all()) reader(blocks);
  for (auto& [kernel, layout] : blocks)
    record.kernel_plans[kernel].parameter_block = std::move(layout);
  return reader.read_all();
}

// Causes and methods are views, which must outlive the record that they were read from.
std::string_view lasting(std::string_view word) {
  struct Words {
    std::mutex mutex;
    std::set<std::string, std::less<>> all;
  };
  auto& words = shared_state<Words>();
  const std::lock_guard lock(words.mutex);
  return *words.all.emplace(word).first;
}

}  // namespace

std::string with_link_record(Bytes cubin, const LinkRecord& record) {
  const std::string encoded = encode_link_record(record);
  const auto size = static_cast<std::uint32_t>(encoded.size() + sizeof(cache::Digest));
  std::string output = fmt::format("{}{}", cubin.text().substr(0, image::elf_size(cubin)), encoded);
  output.replace(EI_PAD, EI_NIDENT - EI_PAD,
                 fmt::format("{}{}", kLinkMark, Bytes(&size, sizeof size).text()));
  const cache::Digest checksum = cache::digest_of(output);
  return output.append(Bytes(&checksum, sizeof checksum).text());
}

std::size_t link_record_size(Bytes start) {
  if (!image::is_elf(start) || !start.from(EI_PAD).text().starts_with(kLinkMark)) return 0;
  return start.read<std::uint32_t>(kLinkSizeAt).value_or(0);
}

Result<LinkRecord> link_record_in(Bytes cubin) {
  const std::uint64_t start = image::elf_size(cubin);
  const std::uint64_t size = link_record_size(cubin) - sizeof(cache::Digest);
  const auto encoded = cubin.slice(start, size);
  LinkRecord record;
  if (!encoded ||
      cubin.read<cache::Digest>(start + size) !=
          cache::digest_of(cubin.text().substr(0, start + size)) ||
      !decode_link_record(encoded->text(), record)) {
    return Error{"it was linked from repaired code, and has been cut short or changed since"};
  }
  for (auto& [kernel, kernel_plan] : record.kernel_plans) {
    kernel_plan.cause = lasting(kernel_plan.cause);
    kernel_plan.method = lasting(kernel_plan.method);
  }
  return record;
}

}  // namespace gpushim::modules
