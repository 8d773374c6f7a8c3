#include "driver/compilations.hpp"

#include <deque>
#include <mutex>

#include "base/shared_state.hpp"
#include "image/elf.hpp"
#include "repair/digest.hpp"

namespace gpushim::driver {
namespace {

constexpr std::size_t kMostKept = 64 << 20;

struct Compilations {
  std::mutex mutex;
  std::deque<std::pair<std::string, std::shared_ptr<const Compiled>>> by_digest;  // newest first
  std::size_t bytes = 0;
};

constinit std::atomic<bool> any_remembered{false};

std::string digest_of_cubin(Bytes cubin) {
  return repair::digest_of(cubin.text().substr(0, image::elf_size(cubin))).text();
}

}  // namespace

void remember_compilation(Bytes cubin, Compiled compiled) {
  std::string digest = digest_of_cubin(cubin);
  auto& state = shared_state<Compilations>();
  const std::lock_guard lock(state.mutex);
  for (; state.bytes > kMostKept; state.by_digest.pop_back())
    state.bytes -= state.by_digest.back().second->ptx.size();
  state.bytes += compiled.ptx.size();
  state.by_digest.emplace_front(std::move(digest), std::make_shared<Compiled>(std::move(compiled)));
  any_remembered = true;
}

std::shared_ptr<const Compiled> compilation_of(Bytes code) {
  if (!any_remembered || !image::is_elf(code)) return nullptr;
  const std::string wanted = digest_of_cubin(code);
  auto& state = shared_state<Compilations>();
  const std::lock_guard lock(state.mutex);
  for (const auto& [digest, compiled] : state.by_digest) {
    if (digest == wanted) return compiled;
  }
  return nullptr;
}

}  // namespace gpushim::driver
