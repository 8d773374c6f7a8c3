#include "inspect/archive.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/descriptor.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "base/variable.hpp"

namespace gpushim::command::inspection {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kBlockSize = 64 << 10;
constexpr std::uint64_t kLargestMember = std::uint64_t{16} << 30;

class Reader {
 public:
  // Not libarchive's whole lists, which start other programs for some formats.
  explicit Reader(const std::string& path) {
    for (const auto support : {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                               archive_read_support_filter_xz, archive_read_support_filter_zstd,
                               archive_read_support_format_zip_seekable,
                               archive_read_support_format_tar, archive_read_support_format_ar}) {
      support(archive_.get());
    }
    failed_ = archive_read_open_filename(archive_.get(), path.c_str(), kBlockSize) < ARCHIVE_WARN;
  }

  // Null at the end, or after a failure.
  archive_entry* next() {
    archive_entry* entry = nullptr;
    const int status = failed_ ? ARCHIVE_FATAL : archive_read_next_header(archive_.get(), &entry);
    failed_ = status != ARCHIVE_OK && status != ARCHIVE_WARN && status != ARCHIVE_EOF;
    return failed_ || status == ARCHIVE_EOF ? nullptr : entry;
  }

  // Empty at the member's end, or after a failure.
  std::string_view read(std::size_t most) {
    const la_ssize_t size = archive_read_data(archive_.get(), buffer_.data(), most);
    failed_ = failed_ || size < 0;
    return {buffer_.data(), failed_ ? 0 : static_cast<std::size_t>(size)};
  }

  std::uint64_t position() const { return archive_filter_bytes(archive_.get(), -1); }

  std::optional<Error> failure() const {
    if (!failed_) return std::nullopt;
    const char* words = archive_error_string(archive_.get());
    return make_error("the archive is cut short or damaged: {}",
                      words != nullptr ? trim(words) : "");
  }

 private:
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
  std::string buffer_ = std::string(kBlockSize, '\0');
  bool failed_ = false;
};

std::string name_of(archive_entry* entry) {
  const char* name = archive_entry_pathname(entry);
  return name != nullptr ? name : "(unnamed)";
}

// It has no name from the start, so that an interrupted command leaves nothing behind.
class TemporaryFile {
 public:
  TemporaryFile() {
    if (folder_.empty()) folder_ = "/tmp";
    std::string path = folder_ + "/gpushim-XXXXXX";
    file_ = Descriptor(mkstemp(path.data()));
    if (file_) unlink(path.c_str());
  }

  std::optional<Error> write(std::string_view bytes) const {
    if (file_ && write_all(*file_, bytes)) return std::nullopt;
    return system_error(fmt::format("cannot unpack into {} (TMPDIR chooses the folder)", folder_));
  }
  std::string path() const { return fmt::format("/proc/self/fd/{}", *file_); }

 private:
  std::string folder_ = variable("TMPDIR");
  Descriptor file_;
};

std::optional<Error> visit_member(Reader& reader, archive_entry* entry, const Members& members) {
  const std::string name = name_of(entry);
  std::string_view bytes = reader.read(kStartSize);
  if (!members.wanted(name, Bytes(bytes))) return reader.failure();
  auto left = static_cast<std::uint64_t>(archive_entry_size(entry));
  if (left > kLargestMember)
    return make_error("{} is larger than the limit of {} GB", name, kLargestMember >> 30);
  const TemporaryFile copy;
  for (; !bytes.empty(); bytes = reader.read(kBlockSize)) {
    if (bytes.size() > left) return make_error("{} is larger than the archive says", name);
    left -= bytes.size();
    if (auto error = copy.write(bytes)) return error;
    members.progress(reader.position());
  }
  if (auto failure = reader.failure()) return failure;
  members.visit(name, copy.path());
  return std::nullopt;
}

}  // namespace

bool is_static_library(Bytes start) { return start.text().starts_with("!<arch>\n"); }

bool is_zip(Bytes start) { return start.text().starts_with("PK\3\4"); }

bool is_archive(Bytes start) {
  constexpr std::size_t kTarMarkAt = 257;
  constexpr std::array kCompressed = {"\x1f\x8b"sv, "BZh"sv, "\3757zXZ"sv, "\x28\xb5\x2f\xfd"sv};
  return is_static_library(start) || is_zip(start) ||
         start.from(kTarMarkAt).text().starts_with("ustar") ||
         std::ranges::any_of(kCompressed,
                             [&](auto mark) { return start.text().starts_with(mark); });
}

// Real wheels and conda packages unpack to less than ten times their size.
Allowance::Allowance(std::uint64_t archive_size) : most_(100 * archive_size + (256 << 20)) {}

std::optional<Error> Allowance::take(std::uint64_t bytes) {
  taken_ += std::min(bytes, most_ + 1);
  if (taken_ <= most_) return std::nullopt;
  return make_error(
      "it unpacks to more than {} MB, the limit for an archive of its size. Unpack it, and inspect "
      "the folder",
      most_ >> 20);
}

std::optional<Error> each_member(const std::string& path, Allowance& allowance,
                                 const Members& members) {
  // Members with nothing in them cost time too.
  constexpr std::uint64_t kCostOfHeader = 512;
  Reader reader(path);
  while (archive_entry* entry = reader.next()) {
    const auto size = static_cast<std::uint64_t>(archive_entry_size(entry));
    if (auto error = allowance.take(std::max(size, kCostOfHeader))) return error;
    // Folders and links have no size. The type is no guide: `ar` leaves it out.
    if (size == 0) continue;
    if (auto error = visit_member(reader, entry, members)) return error;
  }
  return reader.failure();
}

std::vector<std::string> member_names(const std::string& path) {
  std::vector<std::string> names;
  Reader reader(path);
  while (archive_entry* entry = reader.next()) names.push_back(name_of(entry));
  return names;
}

}  // namespace gpushim::command::inspection
