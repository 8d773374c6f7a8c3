#pragma once

#include "api/call.hpp"

// A runtime before CUDA 12 loads code through a private table of the driver. Its request for that
// table comes after its cuInit and before its first load, which is the time to judge its code.
namespace gpushim::old_runtime {

// A runtime that asks for a function of CUDA 12 loads through the public API.
void note_new_runtime(const void* caller);
// A runtime asks for the driver's version just before it starts.
void note_runtime_may_start(const void* caller);

std::uint64_t get_export_table(api::Call& call);
// Code that is registered after the start is judged at once.
std::uint64_t judge_and_register(api::Call& call);

}  // namespace gpushim::old_runtime
