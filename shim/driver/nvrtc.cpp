#include "driver/nvrtc.hpp"

#include "driver/compilations.hpp"
#include "driver/failure.hpp"
#include "driver/verdict.hpp"
#include "plan/compilers.hpp"
#include "real/objects.hpp"
#include "trace/skips.hpp"

namespace gpushim::driver {
namespace {

constexpr int kInvalidOption = 5;

// Calls the NVRTC that `call` went to. False if it fails, or lacks the function.
template <typename... Arguments>
bool ask(const api::Call& call, const char* name, Arguments... arguments) {
  const auto library = real::object_at(call.binding().real);
  void* symbol = library ? library->symbols().find(name) : nullptr;
  return symbol != nullptr && reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...) == 0;
}

std::optional<Version> version_of(const api::Call& call) {
  Version version;
  if (!ask(call, "nvrtcVersion", &version.major, &version.minor)) return std::nullopt;
  return version;
}

// Empty once the program has been compiled for another GPU; otherwise why not.
std::string compile_for_older_gpu(const api::Call& call, std::vector<const char*> options,
                                  std::size_t place, const std::string& option) {
  if (trace::settings().repair == plan::Mode::kOff)
    return "Repairs are turned off by GPUSHIM_REPAIR=off.";
  // The source may hold code for this GPU alone, under `#if __CUDA_ARCH__`.
  if (trace::settings().repair != plan::Mode::kAll)
    return cat("GPUSHIM_REPAIR=all would compile with ", option, ", and run that PTX.");
  if (auto reason = trace::turned_off(plan::method::kRecoverPtx)) return *std::move(reason);
  const auto compile = [&](int count, const char* const* list) {
    return ask(call, "nvrtcCompileProgram", call.get<void*>(0), count, list);
  };
  options[place] = option.c_str();
  // This keeps the PTX in the cubin, for the runs that take it from the program's own cache.
  options.push_back("--generate-line-info");
  if (compile(static_cast<int>(options.size()), options.data())) return {};
  compile(call.get<int>(1), call.get<const char* const*>(2));  // for the log that the program reads
  return cat("the source does not compile with ", option, " either.");
}

bool runs_everywhere(const image::Container& cubin) {
  const std::vector<real::Device> devices = real::devices();
  return !devices.empty() && std::ranges::all_of(devices, [&](const real::Device& device) {
    return plan::plan_for(cubin, machine_for(device), {}).cause.empty();
  });
}

}  // namespace

std::uint64_t nvrtc_compile_program(api::Call& call) {
  const int status = call.invoke();
  const auto compiler = status == kInvalidOption ? version_of(call) : std::nullopt;
  if (!compiler) return checked(call, status);
  const auto* given = call.get<const char* const*>(2);
  const std::vector<const char*> options(given, given + call.get<int>(1));
  const auto asked = plan::architecture_option(options);
  const auto diagnosis =
      asked ? plan::explain_unknown_gpu(real::object_at(call.binding().real)->path(), *compiler,
                                        asked->arch.sm)
            : std::nullopt;
  if (!diagnosis) return checked(call, status);

  trace::Failure failure = failure_of(call, status);
  failure.diagnosis = *diagnosis;
  const trace::EventId id =
      trace::worth_recording(call, status, false) ? trace::record_failure(failure) : 0;
  if (const auto older = plan::newest_gpu_known(*compiler, asked->arch.sm)) {
    const std::string option = cat(asked->before_number, *older);
    const std::string reason = compile_for_older_gpu(call, options, asked->place, option);
    trace::Action action{call.function(),           id,    failure.subject, diagnosis->cause,
                         plan::method::kRecoverPtx, reason};
    if (reason.empty()) {
      action.detail = cat("compiled with ", option);
      trace::record_repair(action);
      trace::say(diagnosis->message, {cat(diagnosis->message, " Repaired: ", action.detail, '.')});
      return 0;
    }
    if (id != 0) trace::record_refusal(action);
    failure.diagnosis.not_repaired = reason;
  }
  leave_standing(failure, id);
  return status;
}

std::uint64_t nvrtc_get_cubin(api::Call& call) {
  const int status = call.invoke();
  auto* program = call.get<void*>(0);
  std::size_t size = 0;
  if (status != 0 || !ask(call, "nvrtcGetCUBINSize", program, &size) || size == 0)
    return checked(call, status);
  const auto cubin = image::read_container(Bytes(call.get<const void*>(1), size));
  const auto compiler = cubin && !runs_everywhere(*cubin) ? version_of(call) : std::nullopt;
  if (!compiler || !ask(call, "nvrtcGetPTXSize", program, &size)) return status;
  Compiled compiled{*compiler, std::string(size, '\0')};
  if (ask(call, "nvrtcGetPTX", program, compiled.ptx.data()))
    remember_compilation(cubin->bytes, std::move(compiled));
  return status;
}

}  // namespace gpushim::driver
