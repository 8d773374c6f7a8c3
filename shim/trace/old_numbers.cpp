#include "trace/old_numbers.hpp"

#include "plan/old_statuses.hpp"
#include "real/objects.hpp"

namespace gpushim::trace {
namespace {

// Until CUDA 11 a runtime's soname had its whole release, as in libcudart.so.9.2.
bool has_old_numbers(const api::Call& call) {
  constexpr std::string_view kBefore = ".so.";
  if (call.function().library() != api::Library::kRuntime) return false;
  const auto runtime = real::object_at(call.binding().real);
  const std::string_view name = runtime ? runtime->symbols().soname() : "";
  const std::size_t at = name.find(kBefore);
  const auto release =
      at != name.npos ? Version::parse(name.substr(at + kBefore.size())) : std::nullopt;
  return release && *release < plan::kFirstWithSharedNumbers;
}

}  // namespace

int in_todays_numbers(const api::Call& call, int status) {
  const int today = plan::renumbered(status);
  return today != status && has_old_numbers(call) ? today : status;
}

int in_programs_numbers(const api::Call& call, int status) {
  const int before = plan::old_number_of(status);
  return before != status && has_old_numbers(call) ? before : status;
}

}  // namespace gpushim::trace
