#pragma once

#include "plan/kernel_plan.hpp"

// What the shim must know of a cubin that was linked from repaired code. Programs copy a cubin and
// keep it between runs, so it carries the record itself and the shim keeps none. The record follows
// the ELF file, and its size stands in the padding of e_ident, which readers of ELF ignore.
namespace gpushim::modules {

struct LinkRecord {
  int gpu = 0;    // the true capability, if it was altered
  int heard = 0;  // and what the program heard in its place
  plan::KernelPlans kernel_plans;
};

// `cubin` may run on past its end.
std::string with_link_record(Bytes cubin, const LinkRecord& record);

// How many bytes follow the ELF file. 0 for an image with no record. Reads only e_ident.
std::size_t link_record_size(Bytes start);
// For an image that has a record.
Result<LinkRecord> link_record_in(Bytes cubin);

}  // namespace gpushim::modules
