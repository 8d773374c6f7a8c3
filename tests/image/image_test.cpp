// Images made by NVIDIA's own compilers, whose command lines say what must be read back.
#include "image/image.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "image/choice.hpp"
#include "image/container.hpp"
#include "image/fatbin.hpp"
#include "image/signature.hpp"

namespace gpushim::image {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kKernel =
    ".address_size 64\n.visible .entry k(.param .u8 a, .param .f64 b, .param .align 4 .b8 c[12]) { "
    "ret; }\n";

class Compiled : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::ifstream(GPUSHIM_DEPS "/binutils/bin/cuobjdump") ||
        !std::ifstream(GPUSHIM_DEPS "/ptxas-12.9/bin/ptxas")) {
      GTEST_SKIP() << "run tools/setup/install tests";
    }
    folder_ = testing::TempDir() + "imageXXXXXX";
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  // Runs a tool on `input`, saved as the file "in", and gives the file "out".
  std::string run(const std::string& command, std::string_view input) const {
    std::ofstream(folder_ + "/in") << input;
    // NOLINTNEXTLINE(bugprone-command-processor)
    EXPECT_EQ(std::system(
                  fmt::format("cd '{}{}{}", folder_, "' && '" GPUSHIM_DEPS "'/", command).c_str()),
              0);
    std::stringstream out;
    out << std::ifstream(folder_ + "/out").rdbuf();
    return out.str();
  }

  static std::string ptx(std::string_view target) {
    return fmt::format("//\n.version 8.8\n.target {}\n{}", target, kKernel);
  }

  std::string cubin(std::string_view target, std::string_view tools = "ptxas-12.9") const {
    return run(fmt::format("{}/bin/ptxas -arch={} in -o out", tools, target), ptx(target));
  }

  std::string fatbin(std::string_view options) const {
    std::ofstream(folder_ + "/c") << cubin("sm_61");
    return run(fmt::format("ptxas-12.9/bin/fatbinary --create=out -64 {} "
                           "--image3=kind=elf,sm=61,file=c --image3=kind=ptx,sm=90a,file=in",
                           options),
               ptx("sm_90a"));
  }

  std::string folder_;
};

TEST_F(Compiled, CubinsOfBothAbisGiveTheirArchitectureAndSize) {
  for (const auto& [target, abi] :
       {std::pair{"sm_50", 7}, {"sm_86", 7}, {"sm_90a", 7}, {"sm_100a", 8}, {"sm_120", 8}}) {
    const std::string file = cubin(target);
    const std::string padded = file + "more";
    const auto read = read_container(Bytes(padded));
    ASSERT_TRUE(read) << target;
    EXPECT_EQ(read->images[0].arch.text(), target);
    EXPECT_EQ(read->images[0].elf_abi, abi);
    EXPECT_EQ(read->bytes.size(), file.size());
  }
}

TEST_F(Compiled, TheInstalledToolkitsLockedCubinIsReadAsLocked) {
  for (const char* target : {"sm_90", "sm_90a"}) {
    const std::string file = run(fmt::format("toolkit/bin/ptxas -arch={} in -o out", target),
                                 fmt::format(".version 8.0\n.target {}\n{}", target, kKernel));
    EXPECT_EQ(read_container(Bytes(file))->images[0].arch.text(), target);
  }
}

TEST_F(Compiled, FatBinariesUnpackToWhatWentIn) {
  const std::string machine_code = cubin("sm_61");
  for (const auto& [options, compression] :
       {std::pair{"--compress=false", Compression::kNone},
        {"--compress-all --compress-mode=speed", Compression::kLz4},
        {"--compress-all --compress-mode=size", Compression::kZstd}}) {
    const std::string file = fatbin(options);
    const auto read = read_container(Bytes(file));
    ASSERT_TRUE(read && read->images.size() == 2) << options;
    const Image& code = *choose(*read, 61);
    const Image& text = *choose(*read, 90);
    EXPECT_EQ(code.compression, compression);
    EXPECT_EQ(*unpack(code), machine_code);
    EXPECT_EQ(fmt::format("{} {}", text.arch.text(), text.ptx_version.text()), "sm_90a 8.8");
    EXPECT_THAT(*unpack(text), HasSubstr(".entry k("));
    for (const Image& image : read->images) {
      std::vector<std::uint64_t> layout;
      for (const Parameter& one : signature_in(image, "k").value_or(Signature()))
        layout.insert(layout.end(), {one.offset, one.size});
      EXPECT_THAT(layout, ElementsAre(0, 1, 8, 8, 16, 12));
    }
  }
}

TEST_F(Compiled, CuobjdumpReadsARewrittenFatBinaryWithItsOptions) {
  const std::string file = fatbin("--compress-mode=size --cmdline=-maxrregcount=40");
  const auto read = read_container(Bytes(file));
  const Entry entry{*choose(*read, 90),
                    Kind::kPtx,
                    {75},
                    {8, 0},
                    fmt::format(".version 8.0\n.target sm_75\n{}", kKernel)};
  const std::string dump = run("binutils/bin/cuobjdump -ptx in > out", write_fatbin({&entry, 1}));
  for (const char* part :
       {"arch = sm_75", "code version = [8,0]", "-maxrregcount=40", ".entry k("}) {
    EXPECT_THAT(dump, HasSubstr(part));
  }
}

TEST_F(Compiled, EveryTruncationIsAnErrorAndSeededDamageStaysInBounds) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const std::string& file : {cubin("sm_75"), fatbin("--compress-all --compress-mode=speed")}) {
    for (std::size_t size = 0; size < file.size(); ++size)
      EXPECT_FALSE(read_container(Bytes(file.data(), size))) << size;
    for (int round = 0; round < 3000; ++round) {
      std::string damaged = file;
      for (int i = 0; i < 4; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
      const auto read = read_container(Bytes(damaged));
      for (const Image& image : read ? read->images : std::vector<Image>()) {
        EXPECT_LE(image.payload.text().end(), std::string_view(damaged).end());
        signature_in(image, "k");
      }
    }
  }
}

}  // namespace
}  // namespace gpushim::image
