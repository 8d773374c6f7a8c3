#include "repair/spill.hpp"

#include "plan/methods/spill.hpp"
#include "plan/wording.hpp"
#include "trace/settings.hpp"

namespace gpushim::repair {
namespace {

// The variables may need more padding in one array than the compiler gave them.
constexpr std::uint64_t kRoomForPadding = 1024;
constexpr std::uint64_t kSlabAlignment = 1024;

std::uint64_t device_attribute(const real::Device& device, CUdevice_attribute which) {
  int value = 0;
  return real::driver("cuDeviceGetAttribute", &value, which, device.ordinal) == 0 ? value : 0;
}

launch::SlabShape slabs_for(const real::Device& device, std::uint64_t real, std::uint64_t most) {
  const std::uint64_t in_each =
      device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / real;
  const std::uint64_t count =
      device_attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) * in_each;
  const std::uint64_t bytes =
      most - std::min(most, real) + ptx::kMostSpillOverhead + kRoomForPadding;
  return {std::max<std::uint64_t>(count, 1), (bytes / kSlabAlignment + 1) * kSlabAlignment};
}

Error step_failed(std::string_view step, int status) {
  return make_error("{} failed with {}", step, api::status_name(api::Library::kDriver, status));
}

std::uint64_t real_shared_bytes(const real::Device& device) {
  return std::max(device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
                  kMostStaticSharedBytes);
}

std::uint64_t shared_bytes_on(const real::Device& device) {
  const auto pretended = trace::settings().pretend_sm;
  return std::min(real_shared_bytes(device),
                  pretended ? most_shared_bytes(*pretended) : UINT64_MAX);
}

}  // namespace

Spiller::Spiller(void* handle, std::shared_ptr<const modules::HandleInfo> known,
                 real::Device device)
    : handle_(handle),
      known_(std::move(known)),
      module_(*known_->module),
      device_(std::move(device)),
      lock_(module_.mutex) {
  const auto found = module_.spilled.find({device_.ordinal, known_->kernel});
  if (found != module_.spilled.end()) state_ = &found->second;
  if (known_->kernel_plan.static_shared_bytes != 0) start();
}

bool Spiller::is_spilled_anywhere() const {
  return std::ranges::any_of(module_.spilled,
                             [&](const auto& one) { return one.first.second == known_->kernel; });
}

std::uint64_t Spiller::attribute(CUfunction_attribute which) const {
  int value = 0;
  const int status =
      known_->is_library_kernel()
          ? real::driver("cuKernelGetAttribute", &value, which, handle_, device_.ordinal)
          : real::driver("cuFuncGetAttribute", &value, which, handle_);
  return status == 0 ? value : 0;
}

// A runtime before CUDA 12 may have loaded code that was repaired ahead, and has no RepairedModule.
std::optional<modules::ModulePlan> Spiller::module_plan() const {
  if (!module_.source.code()) return std::nullopt;
  return known_->repaired != nullptr ? known_->repaired->planned()
                                     : modules::plan_module(module_.source, device_);
}

modules::SpilledKernel* Spiller::start() {
  const plan::KernelPlan& kernel_plan = known_->kernel_plan;
  if (state_ != nullptr || kernel_plan.original_sm == 0 || !kernel_plan.refusal.empty())
    return state_;
  const real::LoadingScope scope;
  modules::SpilledKernel fresh{
      .room = {shared_bytes_on(device_), attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)},
      .static_bytes =
          std::max(kernel_plan.static_shared_bytes, attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)),
      .most_bytes = most_shared_bytes(kernel_plan.original_sm)};
  if (const auto planned = module_plan(); planned && planned->whole().image) {
    fresh.most_bytes = std::max(most_shared_bytes(planned->whole().image->arch.sm),
                                most_shared_bytes(planned->heard_sm()));
  }
  if (fresh.most_bytes <= fresh.room.shared_bytes && kernel_plan.static_shared_bytes == 0)
    return nullptr;
  // A GPU that pretends still tells of its own.
  fresh.most_bytes = std::max(fresh.most_bytes, real_shared_bytes(device_));
  fresh.slabs = slabs_for(device_, fresh.room.shared_bytes, fresh.most_bytes);
  if (kernel_plan.static_shared_bytes == 0)
    fresh.dynamic_limit = attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  state_ = &(module_.spilled[{device_.ordinal, known_->kernel}] = std::move(fresh));
  modules::any_kernel_spilled = true;
  modules::watch_launches();
  return state_;
}

Result<plan::Candidate> Spiller::make_code() const {
  const std::string& kernel = known_->kernel;
  if (known_->kernel_plan.method == plan::method::kPack) return Error{"it comes from a pack"};
  const auto planned = module_plan();
  if (module_.from_link || (planned && !planned->plan.objects.empty()))
    return Error{"it was linked from several objects"};
  if (!planned || !planned->whole().image)
    return Error{"the library that had its code has been unloaded"};
  if (planned->whole().uses(plan::method::kSibling)) return Error{"it runs as machine code"};
  if (state_->room.threads == 0) return Error{"the driver does not tell the size of its blocks"};
  const plan::Plan& whole = planned->whole();
  if (auto reason = whole.skips.forbid(plan::method::kSpillShared, kernel))
    return Error{*std::move(reason)};
  plan::Translator translator(*whole.image, planned->target(),
                              toolchain::tools_in(modules::places()));
  auto made = plan::spill_kernel(whole, translator, kernel, state_->room);
  if (!made) return made.error();
  if (auto reason = whole.skips.forbid(made->kernels.front().families))
    return Error{*std::move(reason)};
  return plan::candidate_of(whole, *std::move(made));
}

plan::KernelPlan Spiller::refusal(std::uint64_t dynamic_bytes, std::string_view why,
                                  int status) const {
  return {
      .refusal = fmt::format("it asks for {} bytes of shared memory, this GPU gives a block "
                             "{}, and the rest cannot go in global memory: {}",
                             state_->static_bytes + dynamic_bytes, state_->room.shared_bytes, why),
      .status = status,
      .method = plan::method::kSpillShared};
}

std::optional<plan::KernelPlan> Spiller::obstacle(std::uint64_t dynamic_bytes) {
  if (!state_->code) state_->code = make_code();
  const Result<plan::Candidate>& code = *state_->code;
  if (!code) return refusal(dynamic_bytes, code.error().message, CUDA_ERROR_INVALID_VALUE);
  const ptx::SpillFacts& facts = code->translation.spill;
  if (facts.dynamic_offset + dynamic_bytes <= facts.real_bytes + state_->slabs.bytes)
    return std::nullopt;
  return refusal(dynamic_bytes, "it declares more than its own GPU has", CUDA_ERROR_INVALID_VALUE);
}

std::optional<Error> Spiller::fill_table(const modules::SpilledKernel::Copy& copy,
                                         std::uint64_t dynamic_bytes) const {
  ptx::SpillTable table = copy.pool->table;
  table.dynamic_bytes = dynamic_bytes;
  std::string bytes(Bytes(&table, sizeof table).text());
  CUdeviceptr address = 0;
  std::size_t size = 0;
  const auto holder = known_->repaired != nullptr ? known_->repaired->holder_of(known_->kernel)
                                                  : modules::RepairedModule::Holder{module_.handle};
  if (!holder) return holder.error();
  for (const std::string& name : (*state_->code)->translation.spill.variables) {
    const auto look_up = [&](const char* function) {
      return real::driver(function, &address, &size, holder->handle, name.c_str());
    };
    int status = look_up(module_.loader.library ? "cuLibraryGetGlobal" : "cuModuleGetGlobal_v2");
    if (status != 0 && module_.loader.library) status = look_up("cuLibraryGetManaged");
    if (status != 0) return step_failed("finding its variable " + demangle(name), status);
    bytes += Bytes(&address, sizeof address).text();
  }
  int status =
      real::driver("cuModuleGetGlobal_v2", &address, &size, copy.module, ptx::kSpillTableName);
  if (status == 0) status = launch::write_now(*copy.pool, address, bytes);
  return status == 0 ? std::nullopt : std::optional(step_failed("setting up its copy", status));
}

std::optional<Error> Spiller::load(modules::SpilledKernel::Copy& copy,
                                   std::uint64_t dynamic_bytes) const {
  const modules::Loader loader{.options = module_.loader.options};
  const auto loaded = loader.load((*state_->code)->bytes.c_str());
  if (loaded.status != 0) return modules::refused_by_driver(loaded.status, loaded.log);
  copy.module = loaded.handle;
  int status =
      real::driver("cuModuleGetFunction", &copy.function, copy.module, known_->kernel.c_str());
  if (status == 0) {
    status = real::driver("cuFuncSetAttribute", copy.function,
                          CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                          static_cast<int>(state_->room.shared_bytes));
  }
  auto error =
      status == 0 ? fill_table(copy, dynamic_bytes) : step_failed("setting up its copy", status);
  if (error) loader.unload(copy.module);
  return error;
}

void Spiller::announce(const api::Call& call, std::uint64_t dynamic_bytes) const {
  const std::uint64_t asked = state_->static_bytes + dynamic_bytes;
  trace::Subject subject = known_->repaired != nullptr
                               ? known_->repaired->subject()
                               : trace::Subject{device_, real::driver_version()};
  subject.kernel = known_->kernel;
  trace::record_repair(
      {call.function(), known_->repaired != nullptr ? known_->repaired->failure : 0,
       std::move(subject), known_->kernel_plan.cause, plan::method::kSpillShared,
       fmt::format("{} bytes of shared memory, where a block has {}{}", asked,
                   state_->room.shared_bytes,
                   (*state_->code)->translation.cached ? ", from the cache" : "")});
  if (asked <= state_->room.shared_bytes) return;
  const std::string message = fmt::format(
      "some kernels want more shared memory than this GPU's {}. The rest goes in ordinary GPU "
      "memory, which is slower.",
      plan::size_words(state_->room.shared_bytes));
  trace::say(message,
             {message, fmt::format("First used by {}.", plan::kernel_words(known_->kernel)),
              modules::native_build_advice(module_.source)});
}

Result<void*, plan::KernelPlan> Spiller::copy_for(const api::Call& call, CUcontext context,
                                                  std::uint64_t dynamic_bytes) {
  if (auto reason = obstacle(dynamic_bytes)) return *std::move(reason);
  const real::LoadingScope scope(context);
  const auto pool = launch::slab_pool(context, state_->slabs);
  if (!pool) {
    const std::string step =
        "allocating " + plan::size_words(state_->slabs.count * state_->slabs.bytes) + " of it";
    return refusal(dynamic_bytes, step_failed(step, pool.error()).message, pool.error());
  }
  const bool by_size = (*state_->code)->translation.spill.reads_dynamic_bytes;
  modules::SpilledKernel::Copy& known_copy = state_->copies[{context, by_size ? dynamic_bytes : 0}];
  if (known_copy.pool == *pool) return known_copy.function;

  modules::SpilledKernel::Copy copy{*pool};
  if (const auto error = load(copy, dynamic_bytes))
    return refusal(dynamic_bytes, error->message, CUDA_ERROR_INVALID_VALUE);
  modules::HandleInfo of_copy = *known_;
  of_copy.kernel_plan.static_shared_bytes = 0;
  of_copy.varies_by_gpu = false;
  of_copy.context = context;
  of_copy.is_spilled_copy = true;
  modules::registry().add(copy.function, std::move(of_copy));
  known_copy = copy;
  announce(call, dynamic_bytes);
  return copy.function;
}

void unload_copies(modules::LoadedModule& module) {
  for (auto& [where, kernel] : module.spilled) {
    for (const auto& [key, copy] : std::exchange(kernel.copies, {})) {
      if (copy.pool && launch::is_alive(*copy.pool, key.first))
        modules::Loader{.context = key.first}.unload(copy.module);
    }
  }
}

}  // namespace gpushim::repair
