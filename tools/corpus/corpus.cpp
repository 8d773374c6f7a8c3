#include "corpus/corpus.hpp"

#include <numeric>
#include <random>

#include "image/elf.hpp"
#include "plan/releases.hpp"

namespace gpushim::corpus {

Library::Library(const std::string& path) : code(must(command::read_device_code(path))) {
  for (const image::Container& container : code.modules) {
    const image::Image* best = nullptr;
    for (const image::Image& image : container.images) {
      if (image.kind == image::Kind::kPtx && (best == nullptr || image.arch > best->arch))
        best = &image;
    }
    if (best != nullptr) sources.push_back({container, *best});
  }
  if (sources.empty()) throw std::runtime_error(path + " has no PTX");
}

Parsed::Parsed(std::string ptx) : text(std::move(ptx)), module(must(ptx::read_module(text))) {}

ptx::Target target_for(int sm) { return {sm, plan::max_ptx(kCuda)}; }

// std::sample and std::shuffle differ between standard libraries.
std::vector<std::size_t> sample(std::size_t total, std::size_t count, unsigned seed) {
  std::vector<std::size_t> numbers(total);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::mt19937_64 random(seed);
  count = std::min(count, total);
  for (std::size_t i = 0; i < count; ++i)
    std::swap(numbers[i], numbers[i + random() % (total - i)]);
  numbers.resize(count);
  return numbers;
}

toolchain::Finished run_ptxas(const std::string& ptxas, const std::string& arch,
                              std::string_view ptx) {
  return must(toolchain::run_subprocess(
      {ptxas, "-v", "-arch", arch, "-o", toolchain::kProductPath, toolchain::kInputPath}, ptx,
      std::chrono::hours(1)));
}

std::size_t code_size(const std::string& cubin, const std::string& kernel) {
  const image::Elf elf = must(image::read_elf(Bytes(cubin)));
  const image::Section* text = elf.section(".text." + kernel);
  return text != nullptr ? text->content.size() : 0;
}

std::size_t native_size(const Source& source, const std::string& kernel, int sm) {
  for (const image::Image& image : source.container.images) {
    if (image.kind == image::Kind::kCubin && image.arch == Arch{sm})
      return code_size(must(image::unpack(image)), kernel);
  }
  return 0;
}

double spilled_bytes(std::string_view log) {
  double bytes = 0;
  for (const std::string_view piece : split(log, ',')) {
    if (piece.ends_with(" bytes spill stores"))
      bytes += parse_number<int>(split(piece, ' ').front()).value();
  }
  return bytes;
}

}  // namespace gpushim::corpus
