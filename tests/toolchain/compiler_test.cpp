#include "toolchain/compiler.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>

#include "image/ptxas_options.hpp"
#include "support/scratch.hpp"
#include "toolchain/subprocess.hpp"

static bool refusing_file_actions = false;

// glibc's, which can be made to run out of memory.
int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* actions, int from,
                                     int to) noexcept {
  const auto real =
      reinterpret_cast<decltype(&posix_spawn_file_actions_adddup2)>(dlsym(RTLD_NEXT, __func__));
  return refusing_file_actions ? ENOMEM : real(actions, from, to);
}

namespace gpushim::toolchain {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string chosen(const std::vector<Version>& releases, int sm, Version driver, Version ptx) {
  std::vector<plan::Compiler> compilers;
  compilers.reserve(releases.size());
  for (const Version cuda : releases) compilers.push_back({cuda.text(), cuda});
  return choose_compiler(compilers, sm, driver, ptx).value_or(plan::Compiler{"none"}).path;
}

TEST(ChooseCompiler, WantsTheDriversMajorVersionNewerPtxAndTheGpu) {
  EXPECT_EQ(chosen({{13, 0}, {11, 8}, {12, 0}}, 80, {12, 0}, {8, 8}), "none");
  EXPECT_EQ(chosen({{12, 6}}, 80, {12, 5}, {8, 8}), "none");  // both read PTX 8.5
  EXPECT_EQ(chosen({{13, 2}}, 70, {13, 0}, {9, 2}), "none");
  EXPECT_EQ(chosen({{13, 2}}, 75, {13, 0}, {9, 2}), "13.2");
  EXPECT_EQ(chosen({{12, 8}}, 121, {12, 7}, {8, 8}), "none");
}

TEST(ChooseCompiler, TakesTheFirstThatReadsThePtxOrElseTheNewest) {
  EXPECT_EQ(chosen({{12, 1}, {12, 4}, {12, 9}}, 80, {12, 0}, {8, 3}), "12.4");
  EXPECT_EQ(chosen({{12, 1}, {12, 9}, {12, 4}}, 80, {12, 0}, {9, 0}), "12.9");
}

class Compilers : public InScratch {
 protected:
  std::string script(const fs::path& name, std::string_view body) const {
    const fs::path path = scratch / name;
    fs::create_directories(path.parent_path());
    write(path, fmt::format("#!/bin/sh\n{}\n", body));
    fs::permissions(path, fs::perms::owner_all);
    return path;
  }

  void fake_ptxas(const char* name, std::string_view build) const {
    script(name, fmt::format("echo >> '{}'; echo Cuda compilation tools, release, V{}",
                             (scratch / "asked").string(), build));
  }

  std::string failure_of(std::string_view body) const {
    return run_ptxas({script("ptxas", body)}, "", {80}, {}).error().message;
  }
};

TEST_F(Compilers, AreFoundInTheDocumentedOrder) {
  fake_ptxas("path/ptxas", "12.5.5");
  fake_ptxas("toolkit/bin/ptxas", "12.4.4");
  fake_ptxas("venv/lib/python3.12/site-packages/nvidia/cu13/bin/ptxas", "13.3.3");
  fake_ptxas("venv/lib/python3.12/site-packages/nvidia/cuda_nvcc/bin/ptxas", "12.2.2");
  fake_ptxas("named/ptxas", "12.1.1");
  script("named/bin/ptxas", "exit 1");
  const auto print_builds = [&] {
    setenv("PATH", (scratch / "path").c_str(), 1);
    setenv("CUDA_HOME", (scratch / "toolkit").c_str(), 1);
    setenv("VIRTUAL_ENV", (scratch / "venv").c_str(), 1);
    for (const plan::Compiler& one : find_compilers({scratch / "named"}, cache::Cache("off", 0))) {
      if (one.path.starts_with(scratch.string())) std::fprintf(stderr, "%s ", one.build.c_str());
    }
    _exit(0);
  };
  EXPECT_EXIT(print_builds(), testing::ExitedWithCode(0), "^12.1.1 13.3.3 12.2.2 12.4.4 12.5.5 $");
}

TEST_F(Compilers, AreAskedForTheirVersionOnceUntilTheyChange) {
  const cache::Cache cache(scratch / "cache", 1 << 20);
  fake_ptxas("ptxas", "12.1.1");
  EXPECT_EQ(find_compilers({scratch}, cache).at(0).build, "12.1.1");
  EXPECT_EQ(find_compilers({scratch}, cache::Cache("off", 0)).at(0).build, "12.1.1");
  EXPECT_EQ(find_compilers({scratch, "/another/search"}, cache).at(0).build, "12.1.1");
  EXPECT_EQ(read(scratch / "asked"), "\n");
  fake_ptxas("ptxas", "12.9.86");
  EXPECT_EQ(find_compilers({scratch, "/a/third"}, cache).at(0).cuda, (Version{12, 9}));
}

TEST_F(Compilers, OneThatFailsCrashesOrMakesNoCubinIsAnError) {
  EXPECT_THAT(
      failure_of("echo 'ptxas warning : old\nptxas x, line 3; error   : Unknown'; exit 255"),
      testing::EndsWith("ended with status 255: Unknown"));
  EXPECT_THAT(failure_of("kill -9 $$"), HasSubstr("killed by signal 9"));
  EXPECT_THAT(failure_of("head -c 100 /bin/sh > $4"), HasSubstr("made no cubin"));
}

TEST_F(Compilers, OneThatHangsIsStopped) {
  const auto descriptors = open_descriptors();
  const auto finished = run_subprocess({script("ptxas", "exec sleep 1000")}, "", 50ms);
  EXPECT_THAT(finished.error().message, HasSubstr("was stopped"));
  EXPECT_EQ(open_descriptors(), descriptors);
}

TEST_F(Compilers, RunWithNothingPreloadedEvenIfStandardDescriptorsAreClosed) {
  const std::string path =
      script("ptxas", fmt::format(R"(cat {} >&3; echo "[$LD_PRELOAD]")", kInputPath));
  const auto run_blind = [&] {
    setenv("LD_PRELOAD", "libc.so.6", 1);
    for (const int number : {0, 1, 2, 3}) close(number);
    const auto finished = run_subprocess({path}, "text", 60s);
    _exit(finished && finished->product == "text" && finished->log == "[]\n" ? 0 : 1);
  };
  EXPECT_EXIT(run_blind(), testing::ExitedWithCode(0), "");
}

TEST_F(Compilers, HoldNoneOfTheProgramsDescriptors) {
  const Descriptor programs(fcntl(STDERR_FILENO, F_DUPFD, 50));
  const std::string path =
      script("ptxas", fmt::format("test -e /proc/self/fd/{}; echo $?", *programs));
  EXPECT_EQ(run_subprocess({path}, "", 60s)->log, "1\n");
}

TEST_F(Compilers, AreNotStartedWithAFileOfTheProgramsForTheirProduct) {
  const std::string path = script("ptxas", fmt::format("echo cubin > {}", kProductPath));
  write(scratch / "data", "precious");
  const auto run_short = [&] {
    dup2(open((scratch / "data").c_str(), O_RDWR), 3);
    refusing_file_actions = true;
    _exit(run_subprocess({path}, "", 60s) ? 1 : 0);
  };
  EXPECT_EXIT(run_short(), testing::ExitedWithCode(0), "");
  EXPECT_EQ(read(scratch / "data"), "precious");
}

// As nvcc lays an entry's header out: the place of the options' place is at byte 20.
Result<std::vector<std::string>> options_of(const std::string& text) {
  std::string header(72, '\0');
  header[20] = 64;
  header[64] = 72;
  header[68] = static_cast<char>(text.size());
  header += text;
  return image::options_in({.entry_header = Bytes(header)});
}

TEST(OptionsIn, SplitsThemAndRefusesThoseThatNameAFile) {
  EXPECT_THAT(*options_of("-O1  --fmad false "), ElementsAre("-O1", "--fmad", "false"));
  EXPECT_FALSE(options_of("-o out"));
  EXPECT_FALSE(options_of("--options-file=more"));
}

}  // namespace
}  // namespace gpushim::toolchain
