#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.hpp"
#include "base/bytes.hpp"
#include "base/result.hpp"
#include "base/version.hpp"

namespace gpushim::image {

// No image, packed or unpacked, may be larger. The largest module of PyTorch has about 100 MB.
inline constexpr std::uint64_t kLargestImage = std::uint64_t{2047} << 20;

enum class Kind { kPtx, kCubin, kLtoIr, kOther };
enum class Compression { kNone, kLz4, kZstd };

// One compilation of a module, for one architecture. The views point into the bytes that were read.
struct Image {
  Kind kind = Kind::kOther;
  Arch arch;
  Version ptx_version;  // of PTX
  int elf_abi = 0;      // of a cubin
  Compression compression = Compression::kNone;
  Bytes payload;
  std::uint64_t unpacked_size = 0;
  Bytes entry_header;  // empty outside a fat binary
  // For PTX that is not a payload as it stands, such as what a cubin keeps.
  std::string (*read)(Bytes payload) = nullptr;
  std::string options;  // of PTX behind a cubin: those that ptxas made the cubin with
};

// How NVRTC made a cubin.
struct Compilation {
  Version compiler;
  Image ptx;
};

// What a program hands to the driver: PTX text, a cubin, or a fat binary of several images.
struct Container {
  bool fat = false;
  Bytes bytes;
  std::vector<Image> images;
  std::optional<Compilation> compilation;
};

// The image's PTX text or ELF file.
Result<std::string> unpack(const Image& image);

std::string_view kind_name(Kind kind);

// A kernel's.
struct Parameter {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::string type;  // PTX's name for it, such as "f32"; empty if the image does not tell
};

using Signature = std::vector<Parameter>;

}  // namespace gpushim::image
