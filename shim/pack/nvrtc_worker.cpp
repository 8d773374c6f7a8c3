#include "pack/nvrtc_worker.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/paths.hpp"
#include "base/record_format.hpp"
#include "base/text.hpp"
#include "image/image.hpp"
#include "pack/host.hpp"
#include "real/loader.hpp"
#include "real/objects.hpp"
#include "toolchain/subprocess.hpp"
#include "trace/settings.hpp"

namespace gpushim::pack {

// After an upgrade the worker is another build than the shim that asks, so these fields are fixed.
static void fields(auto& visit, Is<NvrtcRequest> auto& request) {
  auto& [library, builtins, path, text, expressions, options] = request;
  visit(library, builtins, path, text, expressions, options);
}

static void fields(auto& visit, Is<NvrtcReply> auto& reply) {
  auto& [targets, ptx, names] = reply;
  visit(targets, ptx, names);
}

namespace {

template <typename... Arguments>
int call(const NvrtcRequest& request, const std::string& name, Arguments... arguments) {
  const auto function = load_symbol(request.library, name);
  return function ? reinterpret_cast<int (*)(Arguments...)>(*function)(arguments...) : -1;
}

// `what` is ProgramLog or PTX.
std::string text_of(const NvrtcRequest& request, void* program, const char* what) {
  std::size_t size = 0;
  call(request, fmt::format("nvrtcGet{}Size", what), program, &size);
  std::string text(size, '\0');
  if (size > 0) call(request, fmt::format("nvrtcGet{}", what), program, text.data());
  return text.substr(0, text.find('\0'));
}

Result<NvrtcReply> list_targets(const NvrtcRequest& request) {
  if (const auto loaded = load_symbol(request.library, "nvrtcGetSupportedArchs"); !loaded)
    return loaded.error();
  int count = 0;
  call(request, "nvrtcGetNumSupportedArchs", &count);
  std::vector<int> targets(count);
  if (count == 0 || call(request, "nvrtcGetSupportedArchs", targets.data()) != 0)
    return make_error("{} lists no targets", request.library);
  return NvrtcReply{.targets = targets};
}

Result<NvrtcReply> compile_here(const NvrtcRequest& request) {
  void* program = nullptr;
  if (call(request, "nvrtcCreateProgram", &program, request.text.c_str(), request.path.c_str(), 0,
           nullptr, nullptr) != 0)
    return make_error("{} cannot start a compilation", request.library);
  for (const std::string& expression : request.expressions)
    call(request, "nvrtcAddNameExpression", program, expression.c_str());
  const std::vector<const char*> words = pointers_to(request.options);
  const int count = static_cast<int>(words.size());
  if (const int status = call(request, "nvrtcCompileProgram", program, count, words.data())) {
    const std::string log = text_of(request, program, "ProgramLog");
    return Error{trim(log).empty() ? fmt::format("it failed with status {}", status) : log};
  }
  NvrtcReply reply{.ptx = text_of(request, program, "PTX")};
  for (const std::string& expression : request.expressions) {
    const char* name = nullptr;
    if (call(request, "nvrtcGetLoweredName", program, expression.c_str(), &name) != 0)
      return make_error("it gives no name for {}", expression);
    reply.names.emplace_back(name);
  }
  return reply;
}

Result<NvrtcReply> answer_request() {
  const auto record = Descriptor(STDIN_FILENO).content(image::kLargestImage);
  NvrtcRequest request;
  if (!record || !read_record(*record, request))
    return Error{"gpushim's library is not meant to be run"};
  // NVRTC opens this by its bare name, which finds a loaded library wherever it lies.
  if (is_regular_file(request.builtins))
    real::glibc_loader().dlopen(request.builtins.c_str(), RTLD_NOW);
  return request.path.empty() ? list_targets(request) : compile_here(request);
}

}  // namespace

Result<NvrtcReply> ask_nvrtc(const NvrtcRequest& request) {
  std::vector<std::string> command = real::own_command();
  command.emplace_back(kNvrtcWorkerFlag);
  const auto finished = toolchain::run_subprocess(
      command, write_record(request), trace::settings().compile_patience, request.library);
  if (!finished) return finished.error();
  // The exit status may be lost, so the reply must show by itself that it is whole.
  if (NvrtcReply reply; read_record(finished->product, reply)) return reply;
  const std::string_view log = trim(finished->log);
  if (!finished->crashed && !log.empty()) return Error{std::string(log)};
  return make_error("{} {}", request.library,
                    finished->failure.empty() ? "gave no answer" : finished->failure);
}

void serve_nvrtc() {
  // A core file would be taken for the program's.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  // The hooks are live here too. With no home, their events would land in the compiler's log.
  setenv("GPUSHIM_TRACE", "off", 1);
  const auto reply = answer_request();
  const bool written = reply ? write_all(toolchain::kProduct, write_record(*reply))
                             : write_all(STDERR_FILENO, reply.error().message + '\n');
  _exit(reply && written ? 0 : 1);
}

}  // namespace gpushim::pack
