#include "plan/methods/translation.hpp"

#include "base/record_format.hpp"

// The bindings stop compiling when a field is added.
namespace gpushim::ptx {

static void fields(auto& visit, Is<Refusal> auto& refusal) {
  auto& [instruction, reason] = refusal;
  visit(instruction, reason);
}

static void fields(auto& visit, Is<Outcome> auto& outcome) {
  auto& [name, refusal, stub, griddepcontrol_removed, slow, parameter_block, families,
         static_shared_bytes] = outcome;
  visit(name, refusal, stub, griddepcontrol_removed, slow, parameter_block, families,
        static_shared_bytes);
}

static void fields(auto& visit, Is<SpillFacts> auto& facts) {
  auto& [real_bytes, dynamic_offset, reads_dynamic_bytes, variables] = facts;
  visit(real_bytes, dynamic_offset, reads_dynamic_bytes, variables);
}

}  // namespace gpushim::ptx

namespace gpushim::plan {

static void fields(auto& visit, Is<Contents> auto& contents) {
  auto& [part_count, kernels, part_of, has_managed_variables] = contents;
  visit(part_count, kernels, part_of, has_managed_variables);
}

static void fields(auto& visit, Is<Translation> auto& translation) {
  auto& [entry, kernels, compiler, cached, source_sm, disassemblers, families, spill] = translation;
  visit(kernels, compiler, source_sm, disassemblers, families, entry.kind, entry.arch.sm,
        entry.arch.lock, entry.ptx_version.major, entry.ptx_version.minor, entry.content, spill);
}

std::string encode(const Contents& contents) { return write_record(contents); }
std::string encode(const Translation& translation) { return write_record(translation); }
bool decode(std::string_view record, Contents& contents) { return read_record(record, contents); }
bool decode(std::string_view record, Translation& translation) {
  return read_record(record, translation);
}

}  // namespace gpushim::plan
