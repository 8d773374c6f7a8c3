#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "api/call.hpp"
#include "image/image.hpp"
#include "plan/explain.hpp"
#include "real/driver.hpp"
#include "trace/value.hpp"

// The lines of a trace. docs/trace.md gives their format.
namespace gpushim::trace {

// Counts from 1 in each process.
using EventId = std::uint64_t;

struct Module {
  std::string file;
  bool in_memory = false;  // it was made or read at run time, by the code in `file`
  std::vector<image::Image> images;
};

struct Parameter {
  std::string type;
  std::uint64_t size = 0;
  Value value;
};

struct Launch {
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  std::uint64_t shared_bytes = 0;
  std::optional<std::vector<Parameter>> parameters;
};

// What an event is about.
struct Subject {
  std::optional<real::Device> device;
  std::optional<Version> driver;
  std::optional<Module> module;
  std::string kernel;
  std::optional<Launch> launch;
};

struct Earlier {
  EventId id = 0;
  std::string api;
};

struct Failure {
  api::Function function;
  int status = 0;
  std::vector<Argument> arguments;
  Subject subject;
  plan::Diagnosis diagnosis;
  bool expected = false;
  bool inferred =
      false;  // this call did not return the status; the shim knows that a later one would
  std::string jit_log;
  std::optional<Earlier> first;
  std::vector<const void*> backtrace;
};

// A repair, or the refusal of one.
struct Action {
  api::Function function;
  EventId failure = 0;  // 0 if no call failed
  Subject subject;
  plan::Cause cause;
  plan::Method method;
  std::string detail;  // what was done, or why not
};

EventId record_failure(const Failure& failure);
void record_repair(const Action& action);
void record_refusal(const Action& action);
void record_call(const api::Call& call, int status, std::chrono::nanoseconds duration);

// False once a call site has failed in the same way many times. From then on it is only counted.
bool worth_recording(const api::Call& call, int status, bool expected);

}  // namespace gpushim::trace
