#include "toolchain/compiler.hpp"

#include <algorithm>
#include <array>

#include "image/elf.hpp"
#include "plan/releases.hpp"
#include "toolchain/subprocess.hpp"
#include "trace/settings.hpp"

namespace gpushim::toolchain {
namespace {

// Warnings may come before it.
std::string_view first_error_in(std::string_view log) {
  for (const std::string_view line : split(log, '\n')) {
    for (const std::string_view mark : {"error   : ", "fatal   : "}) {
      if (const std::size_t at = line.find(mark); at != line.npos)
        return line.substr(at + mark.size());
    }
  }
  return trim(log.substr(0, log.find('\n')));
}

// A repair gives the reason of its first method, which would hide that the compiler is broken.
Error reported(Error error) {
  trace::say(error.message, {fmt::format("{}, so a kernel was not compiled.", error.message)});
  return error;
}

}  // namespace

std::optional<plan::Compiler> choose_compiler(const std::vector<plan::Compiler>& compilers, int sm,
                                              Version driver, Version ptx) {
  std::optional<plan::Compiler> best;
  Version best_reads = plan::max_ptx(driver);
  for (const plan::Compiler& compiler : compilers) {
    const Version reads = plan::max_ptx(compiler.cuda);
    if (compiler.cuda.major != driver.major || !plan::compiles_for(compiler.cuda, sm) ||
        reads <= best_reads)
      continue;
    if (reads >= ptx) return compiler;
    best = compiler;
    best_reads = reads;
  }
  return best;
}

Result<std::string> run_ptxas(const plan::Compiler& compiler, std::string_view ptx, Arch arch,
                              const std::vector<std::string>& options) {
  std::vector<std::string> command{compiler.path};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"-arch", arch.text(), "-o", kProductPath, kInputPath});
  auto finished = run_subprocess(command, ptx, trace::settings().compile_patience);
  if (!finished) return reported(finished.error());
  if (finished->crashed) return reported({fmt::format("{} {}", compiler.path, finished->failure)});
  // The exit status may be lost, so the cubin must show by itself that it is whole.
  const Bytes cubin(finished->product);
  if (finished->failure.empty() && image::is_elf(cubin) && image::elf_size(cubin) <= cubin.size() &&
      image::read_elf(cubin))
    return std::move(finished->product);
  const std::string_view error = first_error_in(finished->log);
  return make_error("{} {}{}{}", compiler.path,
                    finished->failure.empty() ? "made no cubin" : finished->failure,
                    error.empty() ? "" : ": ", error);
}

}  // namespace gpushim::toolchain
