#include "modules/compilations.hpp"

#include <deque>
#include <mutex>

#include "base/record_format.hpp"
#include "base/shared_state.hpp"
#include "cache/cache.hpp"
#include "cache/digest.hpp"
#include "image/container.hpp"
#include "image/elf.hpp"
#include "modules/machine.hpp"
#include "plan/module_plan.hpp"
#include "trace/settings.hpp"

namespace gpushim::modules {

// Other builds read these records, so a change of fields needs a new key. Templates of
// record_format.hpp find them by their arguments' namespace.
static void fields(auto& visit, Is<Compiled> auto& compiled) {
  auto& [compiler, ptx, ptxas_options] = compiled;
  visit(compiler.major, compiler.minor, ptx, ptxas_options);
}

namespace {

constexpr std::size_t kMostKept = 64 << 20;

struct Compilations {
  std::mutex mutex;
  std::deque<std::pair<std::string, std::shared_ptr<const Compiled>>> by_digest;  // newest first
  std::size_t bytes = 0;
};

constinit std::atomic<bool> any_remembered{false};

std::string digest_of_cubin(Bytes cubin) {
  return cache::digest_of(cubin.text().substr(0, image::elf_size(cubin))).text();
}

// Unlike a translation, this cannot be made again, so the key outlasts an upgrade of gpushim.
cache::Digest key_of_source(Bytes cubin) {
  return cache::digest_of("source 1 of " + digest_of_cubin(cubin));
}

cache::Cache cache_of_sources() { return {trace::settings().cache, trace::settings().cache_size}; }

void store_compilation(Bytes cubin, const Compiled& compiled) {
  const cache::Cache cache = cache_of_sources();
  const cache::Digest key = key_of_source(cubin);
  if (cache.is_on() && !cache.has(key)) cache.store(key, write_record(compiled));
}

std::shared_ptr<const Compiled> stored_compilation_of(Bytes cubin) {
  const cache::Cache cache = cache_of_sources();
  const auto record = cache.is_on() ? cache.find(key_of_source(cubin)) : std::nullopt;
  auto compiled = std::make_shared<Compiled>();
  return record && read_record(*record, *compiled) ? compiled : nullptr;
}

std::shared_ptr<const Compiled> remembered_compilation_of(Bytes cubin) {
  if (!any_remembered) return nullptr;
  const std::string wanted = digest_of_cubin(cubin);
  auto& state = shared_state<Compilations>();
  const std::lock_guard lock(state.mutex);
  for (const auto& [digest, compiled] : state.by_digest) {
    if (digest == wanted) return compiled;
  }
  return nullptr;
}

}  // namespace

bool runs_on_every_gpu(Bytes cubin) {
  const auto container = image::read_container(cubin);
  const std::vector<real::Device> devices = real::devices();
  return container && !devices.empty() && std::ranges::all_of(devices, [&](const auto& device) {
           return plan::plan_for(*container, machine_for(device), {.is_nvidia_library = true})
               .cause.empty();
         });
}

void remember_compilation(Bytes cubin, Compiled compiled) {
  // A program may fill its cache with kernels that only a later run loads.
  if (!real::devices().empty()) store_compilation(cubin, compiled);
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
  if (!image::is_elf(code) || runs_on_every_gpu(code)) return nullptr;
  auto compiled = remembered_compilation_of(code);
  if (!compiled) return stored_compilation_of(code);
  store_compilation(code, *compiled);
  return compiled;
}

}  // namespace gpushim::modules
