#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/result.hpp"

namespace gpushim::trace {

// A trace on disk. It is open only while it is written, because programs close and reuse
// descriptors that are not theirs. Its functions give false, with errno, on failure; ENOENT means
// that the file has been removed, replaced or cut short.
class TraceFile {
 public:
  // With `mapped`, lines cost no system call on a local file system.
  static Result<TraceFile> create(const std::string& folder, bool mapped);

  const std::string& path() const { return path_; }
  // Of its lines, to the last one's newline.
  std::uint64_t size() const { return size_; }
  // Writing is quick, and space that has been written once cannot run out.
  bool is_local() const { return local_; }
  // A store to a mapping succeeds even if the file has been removed. This costs system calls.
  bool is_mapped_in_vain() const;

  // `line` ends with a newline. A line that does not fit leaves nothing behind.
  bool append(std::string_view line);
  bool overwrite(std::uint64_t offset, std::string_view text);
  // Ends the mapping and removes its padding. Later lines are written one by one.
  void unmap();

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(char* window) const;
  };

  Descriptor reopen() const;
  bool remove_padding(const Descriptor& file);
  bool write_line(std::string_view line);
  bool map_room_for(std::size_t bytes);

  std::string path_;
  ino_t inode_ = 0;
  bool local_ = false;
  bool mapped_ = false;
  std::uint64_t size_ = 0;
  // Of the file. What lies past size_ is spaces at the end of the last line, since JSON allows
  // those and readers of JSON lines reject a blank line.
  std::uint64_t length_ = 0;
  std::unique_ptr<char, Unmap> window_;  // from window_start_ to length_
  std::uint64_t window_start_ = 0;
  std::string padding_;  // kept, or each thread's heap would come to hold a copy
};

}  // namespace gpushim::trace
