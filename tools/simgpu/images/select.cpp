#include "simgpu/images/select.hpp"

#include <algorithm>

#include "simgpu/images/bytes.hpp"
#include "simgpu/images/cache.hpp"
#include "simgpu/images/fatbin.hpp"
#include "simgpu/images/ptx.hpp"
#include "simgpu/machine/settings.hpp"
#include "simgpu/machine/status.hpp"

namespace simgpu {
namespace {

using gpushim::Arch;
using Kind = FatbinEntry::Kind;
using Units = std::vector<Unit>;

constexpr std::string_view kWrapperMagic = "\xb1\x43\x62\x46";
constexpr Version kFirstWithZstd{12, 4};
constexpr Version kFirstWithElfAbi8{12, 8};
constexpr Version kFirstWithError222{11, 1};
// All of PyTorch would take hours to compile, and a program uses few of a module's kernels.
constexpr std::size_t kMostBytesCompiledWhole = 256 << 10;
constexpr std::size_t kMostKernelsCompiledWhole = 4;

struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  std::uintptr_t data;
  std::uintptr_t objects;
};

bool is_tegra(int sm) {
  return std::ranges::any_of(known_gpus(),
                             [&](const Gpu& gpu) { return gpu.sm == sm && gpu.tegra; });
}

bool in_family(int sm, const Gpu& gpu) { return sm / 10 == gpu.sm / 10 && sm <= gpu.sm; }

bool takes_cubin(const Gpu& gpu, Arch arch) {
  const bool exact = arch.lock == Arch::Lock::kArch || gpu.tegra || is_tegra(arch.sm);
  return exact ? arch.sm == gpu.sm : in_family(arch.sm, gpu);
}

bool takes_ptx(const Gpu& gpu, Arch target) {
  if (target.lock == Arch::Lock::kArch) return target.sm == gpu.sm;
  return target.lock == Arch::Lock::kFamily ? in_family(target.sm, gpu) : target.sm <= gpu.sm;
}

bool driver_reads(const Cubin& cubin) {
  const Version driver = settings().driver;
  return cubin.toolkit_major <= driver.major && (cubin.abi == 7 || driver >= kFirstWithElfAbi8);
}

Unit accept_ptx(const std::string& ptx, const Gpu& gpu, Linkage linkage,
                std::string_view options = {}) {
  const PtxHeader header = read_ptx_header(ptx);
  const Version newest = *newest_ptx(settings().driver);
  if (header.version > newest) {
    const auto line = 1 + std::count(ptx.data(), &header.version_text.front(), '\n');
    fail(settings().driver >= kFirstWithError222 ? CUDA_ERROR_UNSUPPORTED_PTX_VERSION
                                                 : CUDA_ERROR_INVALID_PTX,
         fmt::format("ptxas application ptx input, line {}; fatal   : Unsupported .version {}; "
                     "current version is '{}'\n"
                     "ptxas fatal   : Ptx assembly aborted due to errors",
                     line, header.version.text(), newest.text()));
  }
  Unit unit{ptx, ptx};
  unit.only_parsed = linkage == Linkage::kWhole && ptx.size() > kMostBytesCompiledWhole &&
                     ptx_kernel_names(ptx).size() > kMostKernelsCompiledWhole;
  if (unit.only_parsed) {
    parse(ptx, gpu);
  } else {
    unit.cubin = assemble(ptx, gpu, linkage, options);
  }
  if (!takes_ptx(gpu, header.target)) {
    fail(CUDA_ERROR_INVALID_PTX, fmt::format("ptxas fatal   : .target {} does not run on sm_{}",
                                             header.target.text(), gpu.sm));
  }
  unit.cubin.arch = {gpu.sm};
  return unit;
}

bool could_be_source(const std::string& ptx, const Cubin& cubin) {
  return (cubin.virtual_sm == 0 || read_ptx_header(ptx).target.sm == cubin.virtual_sm) &&
         ptx_kernel_names(ptx) == cubin.kernel_names();
}

// Whether the cubin could be that of a later GPU of its family, with a new label.
bool could_be_relabelled(const std::string& ptx, const Cubin& cubin) {
  const int target = read_ptx_header(ptx).target.sm;
  return target / 10 == cubin.arch.sm / 10 && target > cubin.arch.sm &&
         ptx_kernel_names(ptx) == cubin.kernel_names();
}

// A fat binary may have padded the cubin. Its two architectures may have been changed.
bool is_copy_of(const std::string& bytes, const std::string& original) {
  constexpr int kLabels = 2;
  if (bytes.size() < original.size()) return false;
  const int from = read_cubin(original).arch.sm;
  const int to = read_cubin(bytes).arch.sm;
  int changed = 0;
  for (std::size_t i = 0; i < original.size(); ++i) {
    if (bytes[i] != original[i] && (original[i] != from || bytes[i] != to || ++changed > kLabels))
      return false;
  }
  return true;
}

std::string registered_source(const std::string& bytes, const Cubin& cubin) {
  std::set<std::string> matches;
  std::set<std::string> relabelled;
  for (const CubinSource& source : settings().cubin_sources) {
    std::string ptx = read_file(source.ptx).value_or("");
    if (source.cubin.empty()) {
      if (could_be_relabelled(ptx, cubin)) relabelled.insert(ptx);
      if (could_be_source(ptx, cubin)) matches.insert(std::move(ptx));
    } else if (const auto named = read_file(source.cubin); named && bytes.starts_with(*named)) {
      return ptx;
    } else if (named && is_copy_of(bytes, *named)) {
      relabelled.insert(std::move(ptx));
    }
  }
  if (matches.empty()) matches = std::move(relabelled);
  if (matches.size() > 1) warn("several --cubin-ptx files fit one cubin. Write CUBIN=PTX.");
  return matches.size() == 1 ? *matches.begin() : "";
}

Unit accept_plain_cubin(const std::string& bytes, Cubin cubin, const Gpu& gpu) {
  require(driver_reads(cubin), CUDA_ERROR_INVALID_IMAGE);
  require(takes_cubin(gpu, cubin.arch), CUDA_ERROR_NO_BINARY_FOR_GPU);
  std::string ptx = registered_source(bytes, cubin);
  Unit unit{bytes, std::move(ptx), std::move(cubin)};
  if (unit.ptx.empty()) unit.ptx = unit.cubin.debug_ptx;
  if (std::vector<std::string> sources = find_sources(bytes); !sources.empty()) {
    unit.ptx = sources.front();
    unit.more_ptx.assign(sources.begin() + 1, sources.end());
  }
  return unit;
}

Units accept_cubin(const std::string& bytes, const Gpu& gpu) {
  const Cubin cubin = read_cubin(bytes);
  Units units{accept_plain_cubin(bytes, cubin, gpu)};
  if (cubin.link_inputs.empty()) return units;
  units.clear();
  for (const std::string& input : cubin.link_inputs) {
    units.push_back(is_elf(input) ? accept_plain_cubin(input, read_cubin(input), gpu)
                                  : accept_ptx(input, gpu, Linkage::kRelocatable));
  }
  return units;
}

std::string unpack(const FatbinEntry& entry) {
  require(entry.packing != FatbinEntry::Packing::kZstd || settings().driver >= kFirstWithZstd,
          CUDA_ERROR_INVALID_IMAGE);
  return entry.unpack();
}

const FatbinEntry* best_entry(const std::vector<FatbinEntry>& entries, Kind kind, const Gpu& gpu) {
  const auto takes = kind == Kind::kCubin ? takes_cubin : takes_ptx;
  const FatbinEntry* best = nullptr;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind != kind || !takes(gpu, entry.arch)) continue;
    if (best == nullptr || entry.arch > best->arch) best = &entry;
  }
  return best;
}

void find_bundled_source(const std::vector<FatbinEntry>& entries, Unit& unit) {
  for (const FatbinEntry& entry : entries) {
    if (!unit.ptx.empty() || entry.kind != Kind::kPtx) continue;
    if (auto ptx = entry.unpack(); could_be_source(ptx, unit.cubin)) unit.ptx = std::move(ptx);
  }
}

Units accept_fatbin(const std::string& bytes, const Gpu& gpu, Linkage linkage) {
  const std::vector<FatbinEntry> entries = read_fatbin(bytes);
  if (const auto* cubin = best_entry(entries, Kind::kCubin, gpu); cubin && !settings().force_ptx) {
    Units units = accept_cubin(unpack(*cubin), gpu);
    if (settings().bundled_ptx) find_bundled_source(entries, units.front());
    return units;
  }
  const FatbinEntry* ptx = best_entry(entries, Kind::kPtx, gpu);
  require(ptx != nullptr, CUDA_ERROR_NO_BINARY_FOR_GPU);
  require(!settings().disable_ptx, CUDA_ERROR_JIT_COMPILATION_DISABLED);
  return {accept_ptx(unpack(*ptx), gpu, linkage, ptx->options)};
}

// Whether a version 2 wrapper's linked image serves, or its objects must be linked anew.
bool linked_image_serves(const Image& image, const Gpu& gpu) {
  return !settings().force_ptx && !settings().bundled_ptx &&
         best_entry(read_fatbin(image.bytes), Kind::kCubin, gpu) != nullptr;
}

void add_kernel_names(const std::string& bytes, std::set<std::string>& names) {
  const auto add = [&](const std::string& code) {
    names.merge(is_elf(code) ? read_cubin(code).kernel_names() : ptx_kernel_names(code));
  };
  if (!is_fatbin(bytes)) return add(bytes);
  for (const FatbinEntry& entry : read_fatbin(bytes)) add(entry.unpack());
}

}  // namespace

Image copy_image(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::string magic = copy_memory(address, 4);
  if (is_elf(magic)) return {copy_elf(address)};
  if (is_fatbin(magic)) return {copy_fatbin(address)};
  if (magic != kWrapperMagic) return {copy_text(address)};

  const auto wrapper = read<Wrapper>(copy_memory(address, sizeof(Wrapper)));
  require(wrapper.version == 1 || wrapper.version == 2, CUDA_ERROR_INVALID_IMAGE);
  Image image{copy_fatbin(wrapper.data)};
  if (wrapper.version == 1 || wrapper.objects == 0) return image;
  for (std::uintptr_t slot = wrapper.objects;; slot += sizeof slot) {
    const auto object = read<std::uintptr_t>(copy_memory(slot, sizeof slot));
    if (object == 0) return image;
    image.objects.push_back(copy_fatbin(object));
  }
}

Image image_of(std::string bytes) {
  if (!is_elf(bytes) && !is_fatbin(bytes)) bytes.resize(std::strlen(bytes.c_str()));
  return {std::move(bytes)};
}

Units select_code(const Image& image, const Gpu& gpu, Linkage linkage) {
  if (is_elf(image.bytes)) return accept_cubin(image.bytes, gpu);
  if (!is_fatbin(image.bytes)) {
    require(!settings().disable_ptx, CUDA_ERROR_JIT_COMPILATION_DISABLED);
    return {accept_ptx(image.bytes, gpu, linkage)};
  }
  if (image.objects.empty() || linked_image_serves(image, gpu)) {
    return accept_fatbin(image.bytes, gpu, linkage);
  }
  Units units;
  for (const std::string& object : image.objects) {
    for (Unit& unit : accept_fatbin(object, gpu, Linkage::kRelocatable)) {
      units.push_back(std::move(unit));
    }
  }
  return units;
}

std::set<std::string> all_kernel_names(const Image& image) try {
  std::set<std::string> names;
  add_kernel_names(image.bytes, names);
  for (const std::string& object : image.objects) add_kernel_names(object, names);
  return names;
} catch (const Failure&) {
  return {};
}

}  // namespace simgpu
