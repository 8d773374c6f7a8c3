#include "ptx/header.hpp"

#include <gtest/gtest.h>

namespace gpushim::ptx {
namespace {

TEST(PtxHeader, IsReadPastCommentsLineEndsAndAByteOrderMark) {
  const auto header = read_header(
      "\xef\xbb\xbf// .version 1.0\r\n/* .target sm_10 */ .version\t9.0// new\r\n"
      ".target debug, sm_90a\r\n");
  ASSERT_TRUE(header);
  EXPECT_EQ(header->version.text(), "9.0");
  EXPECT_EQ(header->target.text(), "sm_90a");
}

TEST(PtxHeader, OnlyTheDirectiveChangesWithTheVersion) {
  const std::string_view text = "// .version 10.1\n.version 10.1\n.target sm_80\n";
  EXPECT_EQ(with_version(text, *read_header(text), {8, 4}),
            "// .version 10.1\n.version 8.4\n.target sm_80\n");
}

TEST(PtxHeader, FaultsAreNamed) {
  EXPECT_EQ(read_header("/* open").error().message, "the text does not start with .version");
  EXPECT_EQ(read_header(".version x").error().message, "'x' is not a PTX version");
  EXPECT_EQ(read_header(".version 8.0").error().message, "no .target follows .version");
  EXPECT_EQ(read_header(".version 8.0 .target gfx9").error().message, "'gfx9' is not a PTX target");
}

}  // namespace
}  // namespace gpushim::ptx
