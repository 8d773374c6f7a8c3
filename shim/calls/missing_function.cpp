#include "calls/missing_function.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <exception>

#include "explain/failure.hpp"
#include "plan/statuses.hpp"
#include "trace/repeats.hpp"

namespace gpushim::calls {
namespace {

constexpr const char* kNoLibrary = "no CUDA library is loaded";

std::uint64_t give_status(api::Call& call) { return plan::status_for_missing(call.function()); }
std::uint64_t give_zero(api::Call& /*call*/) { return 0; }
std::uint64_t give_text(api::Call& /*call*/) {
  return reinterpret_cast<std::uintptr_t>(kNoLibrary);
}

std::uint64_t write_text(api::Call& call) {
  if (auto* text = call.get<char*>(0))
    std::snprintf(text, call.get<std::size_t>(1), "%s", kNoLibrary);
  return 0;
}

// A structure is returned through a hidden first argument. This one only holds the others.
std::uint64_t give_channel_description(api::Call& call) {
  for (int field = 0; field < 5; ++field) call.get<int*>(0)[field] = call.get<int>(1 + field);
  return call.get<std::uint64_t>(0);
}

// As the loader would have, since the function has no way to say that it did nothing.
std::uint64_t end_process(api::Call& /*call*/) {
  constexpr int kSymbolLookupError = 127;
  trace::finish_trace();
  _exit(kSymbolLookupError);
}

struct MissingResult {
  const char* pattern;
  api::Handler give;
};

// For the functions that return no status. The first match counts.
constexpr auto kMissingResults = std::to_array<MissingResult>({
    {"cudnnGetLastErrorString", write_text},
    {"*String", give_text},
    {"*Name", give_text},
    {"*Get*Version", give_zero},
    {"cudaCreateChannelDesc", give_channel_description},
    {"__cudaPushCallConfiguration", give_status},
    {"__cuda*", give_zero},
    {"cublasLt*", give_zero},
    {"cublasSetEnvironmentMode", give_status},
    {"cublas*", end_process},  // the API from before cuBLAS 4
    {"*", give_status},
});

void report_missing_function(const api::Call& call) try {
  const int status = plan::status_for_missing(call.function());
  if (!trace::worth_recording(call, status, false)) return;
  trace::Failure failure = explain::failure_of(call, status);
  failure.diagnosis = {
      plan::cause::kLibraryNotFound,
      fmt::format("the program called {}, which no loaded library has.", call.function().name()),
      "Its CUDA library is not loaded, or is older than the program needs."};
  explain::report_unrepaired(failure, trace::record_failure(failure));
} catch (const std::exception&) {
  trace::note_lost_failure();
}

}  // namespace

std::uint64_t missing_function(api::Call& call) {
  report_missing_function(call);
  if (call.function().returns_status()) return give_status(call);
  const auto matches = [&](const MissingResult& row) {
    return fnmatch(row.pattern, call.function().name(), 0) == 0;
  };
  return std::ranges::find_if(kMissingResults, matches)->give(call);
}

}  // namespace gpushim::calls
