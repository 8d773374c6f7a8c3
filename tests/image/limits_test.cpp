// Images that would cost time or memory out of all proportion, and what the fuzzers have found.
#include <gmock/gmock.h>
#include <zstd.h>

#include "image/container.hpp"
#include "image/elf.hpp"
#include "image/embedded.hpp"
#include "image/fatbin.hpp"
#include "image/host_file.hpp"
#include "image/relabel.hpp"

namespace gpushim::image {
namespace {

using testing::HasSubstr;

template <typename T>
std::string bytes_of(const T& value) {
  return std::string(Bytes(&value, sizeof value).text());
}

// A cubin's header, with the section headers right after it.
std::string cubin_header(std::uint16_t sections) {
  return bytes_of(Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64},
                             .e_machine = EM_CUDA,
                             .e_shoff = sizeof(Elf64_Ehdr),
                             .e_shnum = sections});
}

std::string fatbin_header(std::uint64_t size) {
  return bytes_of(std::uint64_t{0x0010'0001'ba55ed50}) + bytes_of(size);
}

std::string error_of(std::string_view packed, Compression compression, std::uint64_t claim) {
  const auto content =
      unpack({.compression = compression, .payload = Bytes(packed), .unpacked_size = claim});
  return content ? "" : content.error().message;
}

TEST(ImageLimits, ASizeThatThePackedBytesCannotReachIsRefusedBeforeUnpacking) {
  const std::string packed(1 << 20, 'x');
  EXPECT_THAT(error_of(packed, Compression::kLz4, 256 << 20), HasSubstr("claims to unpack"));
  EXPECT_THAT(error_of(packed, Compression::kZstd, 1ULL << 31), HasSubstr("claims to unpack"));
}

TEST(ImageLimits, ASizeThatTheZstdFrameDeniesIsRefusedBeforeUnpacking) {
  const std::string content(1000, 'x');
  std::string packed(100, '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), content.data(), content.size(), 1));
  EXPECT_EQ(error_of(packed, Compression::kZstd, 1000), "");
  EXPECT_THAT(error_of(packed, Compression::kZstd, 100'000), HasSubstr("claims to unpack"));
}

TEST(ImageLimits, SectionsCannotAllHaveOneEndlessName) {
  constexpr std::uint16_t kSections = 60'000;
  constexpr std::uint64_t kNameSize = 4 << 20;
  std::string file = cubin_header(kSections);
  file += bytes_of(Elf64_Shdr{.sh_type = SHT_STRTAB,
                              .sh_offset = file.size() + kSections * sizeof(Elf64_Shdr),
                              .sh_size = kNameSize});
  file.append((kSections - 1) * sizeof(Elf64_Shdr), '\0').append(kNameSize, 'x');
  EXPECT_THAT(read_elf(Bytes(file)).error().message, HasSubstr("section names"));
}

TEST(ImageLimits, SymbolsCannotAllHaveOneEndlessName) {
  using namespace std::string_view_literals;
  constexpr std::uint64_t kTableSize = 4 << 20;
  constexpr std::string_view kNames = ".symtab\0.strtab\0"sv;
  constexpr std::uint64_t kStart = sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Shdr);
  const auto section = [](Elf64_Word name, std::uint64_t offset, std::uint64_t size) {
    return bytes_of(
        Elf64_Shdr{.sh_name = name, .sh_type = SHT_PROGBITS, .sh_offset = offset, .sh_size = size});
  };
  const std::string file = fmt::format(
      "{}{}{}{}{}{}{}", cubin_header(3), section(7, kStart + 2 * kTableSize, kNames.size()),
      section(0, kStart, kTableSize), section(8, kStart + kTableSize, kTableSize),
      std::string(kTableSize, '\0'), std::string(kTableSize, 'x'), kNames);
  EXPECT_THAT(read_cubin_code(Bytes(file)).error().message, HasSubstr("symbol names"));
}

// Starting again inside it would read its entries once for each header that they hide.
TEST(ImageLimits, ADamagedFatBinaryIsPassedOverWhole) {
  const std::string empty = fatbin_header(0);
  const std::string section = fatbin_header(empty.size()) + empty + empty;
  std::vector<std::ptrdiff_t> places;
  each_fatbin(Bytes(section), [&](const Container& container) {
    places.push_back(container.bytes.text().data() - section.data());
    return true;
  });
  EXPECT_THAT(places, testing::ElementsAre(32));
}

TEST(ImageLimits, ADamagedFatBinaryInPlainDataIsPassedOverWhole) {
  const Entry entry{.kind = Kind::kPtx, .arch = {60}, .content = "x"};
  const std::string sound = write_fatbin({&entry, 1});
  const std::string data = fmt::format("x{}{}{}", fatbin_header(sound.size()), sound, sound);
  const auto found = embedded_code(Bytes(data));
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].bytes.text().data(), &data[data.size() - sound.size()]);
}

TEST(ImageLimits, NeededLibrariesCannotAllHaveOneEndlessName) {
  const std::vector<Elf64_Dyn> entries(100'000, {DT_NEEDED});
  const std::string file(4 << 20, 'x');
  const Elf elf{
      .sections = {{".dynamic", Bytes(entries.data(), entries.size() * sizeof entries[0])},
                   {".dynstr", Bytes(file)}}};
  EXPECT_THAT(read_dynamic(Bytes(file), elf).error().message, HasSubstr("library names"));
}

TEST(ImageFindings, TheHeaderThatHoldsTheCountOfSectionsBelongsToTheCubin) {
  const std::string file = cubin_header(0) + bytes_of(Elf64_Shdr{});
  EXPECT_EQ(read_container(Bytes(file))->bytes.size(), file.size());
}

}  // namespace
}  // namespace gpushim::image
