#include "modules/replacements.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <mutex>

#include "base/files.hpp"
#include "base/shared_state.hpp"
#include "ptx/header.hpp"
#include "real/driver.hpp"
#include "real/objects.hpp"

namespace gpushim::modules {
namespace {

// Its size is the replacement's number, from 1. Reading a value would mean a copy from the GPU.
constexpr const char* kMarker = "gpushim_replacement";

struct Replacements {
  std::mutex mutex;
  std::deque<Replacement> all;
};

constinit std::atomic<bool> any_replaced{false};

int protection_at(const void* address) {
  int protection = PROT_READ | PROT_WRITE;
  const auto object = real::object_at(address);
  for (const Elf64_Phdr& segment : object ? object->segments : std::span<const Elf64_Phdr>()) {
    const std::uintptr_t offset =
        reinterpret_cast<std::uintptr_t>(address) - object->base - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && offset < segment.p_memsz && (segment.p_flags & PF_W) == 0)
      protection = PROT_READ | ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
  }
  return protection;
}

// In a program that is not position-independent, the wrappers are read-only.
std::optional<Error> overwrite(const image::Wrapper* wrapper, int protection, const void* fatbin) {
  const auto address = reinterpret_cast<std::uintptr_t>(wrapper);
  const std::size_t into_page = address % static_cast<std::size_t>(getpagesize());
  void* page = reinterpret_cast<void*>(address - into_page);
  if (mprotect(page, into_page + sizeof *wrapper, protection | PROT_WRITE) != 0)
    return system_error("its place in the program cannot be made writable");
  *const_cast<image::Wrapper*>(wrapper) = {.fatbin = fatbin};
  mprotect(page, into_page + sizeof *wrapper, protection);
  return std::nullopt;
}

std::optional<Error> replace(Replacement replacement, image::Entry entry) {
  const int protection = protection_at(replacement.wrapper);
  auto& state = shared_state<Replacements>();
  const std::lock_guard lock(state.mutex);
  // None is ever freed, but a library that is opened again as a rule comes back to its address.
  for (const Replacement& earlier : state.all) {
    if (replacement.placeholder && earlier.placeholder && earlier.wrapper == replacement.wrapper &&
        earlier.original.fatbin == replacement.original.fatbin &&
        earlier.original.objects == replacement.original.objects)
      return overwrite(earlier.wrapper, protection, earlier.fatbin.data());
  }
  entry.content += fmt::format("\n.visible .global .b8 {}[{}];\n", kMarker, state.all.size() + 1);
  replacement.fatbin = image::write_fatbin({&entry, 1});
  const Replacement& kept = state.all.emplace_back(std::move(replacement));
  any_replaced = true;
  return overwrite(kept.wrapper, protection, kept.fatbin.data());
}

}  // namespace

std::optional<Error> replace_code(const image::Wrapper* wrapper, image::Entry entry,
                                  plan::KernelPlans kernel_plans) {
  return replace(
      {.wrapper = wrapper, .original = *wrapper, .kernel_plans = std::move(kernel_plans)},
      std::move(entry));
}

std::optional<Error> replace_with_placeholder(const image::Wrapper* wrapper, plan::Target target) {
  const std::string text = plan::empty_module(target);
  const ptx::Header header = *ptx::read_header(text);
  return replace({.wrapper = wrapper, .original = *wrapper, .placeholder = true},
                 {{}, image::Kind::kPtx, header.target, header.version, text});
}

bool any_code_replaced() { return any_replaced; }

const Replacement* replacement_in(void* module) {
  const real::LoadingScope scope;
  CUdeviceptr address = 0;
  std::size_t number = 0;
  if (real::driver("cuModuleGetGlobal_v2", &address, &number, module, kMarker) != 0) return nullptr;
  auto& state = shared_state<Replacements>();
  const std::lock_guard lock(state.mutex);
  return number - 1 < state.all.size() ? &state.all[number - 1] : nullptr;
}

const void* original_of(const void* wrapper) {
  if (!any_replaced) return wrapper;
  auto& state = shared_state<Replacements>();
  const std::lock_guard lock(state.mutex);
  for (const Replacement& one : state.all) {
    if (one.wrapper == wrapper && one.wrapper->fatbin == one.fatbin.data()) return &one.original;
  }
  return wrapper;
}

}  // namespace gpushim::modules
