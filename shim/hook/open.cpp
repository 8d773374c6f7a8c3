// The shim's side of dlopen.
#include <cerrno>
#include <exception>

#include "base/no_cancellation.hpp"
#include "base/own_stack.hpp"
#include "calls/library_opening.hpp"
#include "capability/groups.hpp"
#include "hook/answer.hpp"
#include "real/loader.hpp"

namespace gpushim::hook {
namespace {

bool starts_with(const char* text, const char* start) {
  for (; *start != 0 && *text == *start; ++text) ++start;
  return *start == 0;
}

// This calls nothing in libc: sanitizers and allocators open libraries before they can serve it.
bool may_be_nvidias(const char* path) {
  const char* name = path;
  for (; *path != 0; ++path) {
    if (*path == '/') name = path + 1;
  }
  return starts_with(name, "libcublas") || starts_with(name, "libcudnn") ||
         starts_with(name, "libcudart") || starts_with(name, "libnvrtc");
}

}  // namespace

extern "C" Answer gpushim_open(const char* path, int flags, const void* caller) {
  Answer answer{.jump_to = reinterpret_cast<const void*>(real::next_loader().dlopen)};
  if ((flags & RTLD_DEEPBIND) != 0) capability::note_deep_binding();
  if (path == nullptr || (flags & RTLD_NOLOAD) != 0 || !may_be_nvidias(path)) return answer;
  const NoCancellation scope;
  const int saved_errno = errno;
  try {
    void* handle = with_stack_room([&] { return calls::open_instead(path, flags, caller); });
    if (handle != nullptr) answer = {.result = handle};
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the loader answers instead.
  }
  dlerror();
  errno = saved_errno;
  return answer;
}

}  // namespace gpushim::hook
