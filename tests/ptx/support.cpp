#include "support.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iterator>
#include <stdexcept>

#include "base/text.hpp"

namespace gpushim::ptx {
namespace {

std::string ptxas_path(std::string_view release) {
  return fmt::format("{}/ptxas-{}/bin/ptxas", GPUSHIM_DEPS, release);
}

// A file without a name, which a child process inherits.
struct MemoryFile {
  int descriptor = memfd_create("ptx", 0);
  ~MemoryFile() { close(descriptor); }
  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor); }
};

}  // namespace

std::string kernel(std::string_view name, std::string_view body) {
  return fmt::format(
      ".visible .entry {}(.param .u64 out)\n"
      "{{\n"
      ".reg .pred %p<32>; .reg .b16 %h<32>; .reg .b32 %r<32>; .reg .f32 %f<32>;\n"
      ".reg .b64 %d<32>; .reg .f64 %fd<32>;\n"
      "{}\n"
      "ret;\n"
      "}}\n",
      name, body);
}

Lowered lowered(std::string_view text, int sm, Version max_ptx) {
  const auto module = read_module(text);
  if (!module) throw std::runtime_error(module.error().message);
  auto result = lower_module(*module, {sm, max_ptx});
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

std::vector<std::string> expand(std::string_view form) {
  const std::size_t open = form.find('<');
  if (open == std::string_view::npos) return {std::string(form)};
  const std::size_t close = form.find('>', open);
  std::vector<std::string> all;
  for (std::size_t start = open + 1, end = 0; start <= close; start = end + 1) {
    end = form.find_first_of("|>", start);
    for (const std::string& rest : expand(form.substr(close + 1))) {
      all.push_back(
          fmt::format("{}{}{}", form.substr(0, open), form.substr(start, end - start), rest));
    }
  }
  return all;
}

std::vector<Form> read_forms() {
  std::vector<Form> forms;
  std::ifstream file(GPUSHIM_SOURCE "/tests/ptx/forms.txt");
  int number = 0;
  for (std::string line, section; std::getline(file, line);) {
    ++number;
    if (line.starts_with("# ")) section = line.substr(2);
    if (line.empty() || line[0] == '#') continue;
    const auto lowest = parse_number<int>(line.substr(0, 2));
    for (const std::string& text : expand(line.substr(lowest ? 3 : 0))) {
      forms.push_back({text, lowest.value_or(50), section, number});
    }
  }
  return forms;
}

bool have_ptxas() {
  return access(ptxas_path("12.9").c_str(), X_OK) == 0 &&
         access(ptxas_path("12.0").c_str(), X_OK) == 0;
}

std::string ptxas_errors(std::string_view release, std::string_view text, const Arch& arch,
                         const std::vector<std::string>& options) {
  const MemoryFile input, output, log;
  std::ofstream(input.path()) << text;
  std::vector<std::string> words = {ptxas_path(release), "-w",        "-arch", arch.text(), "-o",
                                    output.path(),       input.path()};
  words.insert(words.end(), options.begin(), options.end());
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, log.descriptor, STDERR_FILENO);
  pid_t child = 0;
  int status = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (status == 0) waitpid(child, &status, 0);
  if (status == 0) return {};
  std::ifstream messages(log.path());
  return fmt::format("status {}: {}", status,
                     std::string(std::istreambuf_iterator<char>(messages), {}));
}

}  // namespace gpushim::ptx
