#include "modules/source.hpp"

#include <climits>

#include "api/functions.hpp"
#include "base/files.hpp"
#include "base/paths.hpp"
#include "image/container.hpp"
#include "image/elf.hpp"
#include "image/fatbin.hpp"
#include "modules/link_record.hpp"
#include "plan/origin.hpp"
#include "real/memory.hpp"
#include "real/objects.hpp"
#include "trace/backtrace.hpp"

namespace gpushim::modules {
namespace {

constexpr std::size_t kLargestIdleCopy = 16 << 20;
constexpr std::size_t kMostObjects = 1 << 16;

bool is_nvidia_file(std::string_view path) {
  return plan::is_nvidia_library(path) && api::library_in_file(path) != api::Library::kRuntime;
}

bool is_writable(const real::Object& object, const void* address) {
  const std::uintptr_t at = reinterpret_cast<std::uintptr_t>(address) - object.base;
  for (const Elf64_Phdr& segment : object.segments) {
    if (segment.p_type == PT_LOAD && at - segment.p_vaddr < segment.p_memsz)
      return (segment.p_flags & PF_W) != 0;
  }
  return true;
}

// The driver is given no length, so the image's own headers must tell it.
Bytes measure(const void* address) {
  Bytes bytes = real::readable(address, sizeof(std::uint32_t));
  if (image::claimed_size(bytes) == 0)
    return Bytes(real::readable_string(address, image::kLargestImage));
  for (;;) {
    const std::uint64_t wanted = image::claimed_size(bytes) + link_record_size(bytes);
    if (wanted <= bytes.size() || wanted > image::kLargestImage) return bytes;
    const Bytes more = real::readable(address, wanted);
    if (more.size() < wanted) return *more.slice(0, std::min(more.size(), kLargestIdleCopy));
    bytes = more;
  }
}

// cuLinkAddData also takes a host object file, whose device code is in a section.
Bytes device_code_in(Bytes bytes) {
  const auto elf = image::is_elf(bytes) ? image::read_elf(bytes) : Error{};
  const image::Section* section = elf ? elf->section("__nv_relfatbin") : nullptr;
  return section != nullptr ? section->content : bytes;
}

bool is_shared_runtime(const std::optional<real::Object>& object) {
  return object && api::library_in_file(object->loader_name) == api::Library::kRuntime;
}

}  // namespace

std::string file_behind(const void* caller) {
  auto object = real::object_at(caller);
  if (is_shared_runtime(object)) {
    const std::vector<const void*> frames = trace::backtrace();
    const auto outer =
        std::find_if_not(std::ranges::find(frames, caller), frames.end(),
                         [](auto at) { return is_shared_runtime(real::object_at(at)); });
    if (outer != frames.end()) object = real::object_at(*outer);
  }
  return object ? object->path() : real::program_path();
}

bool is_nvidia_caller(const void* address) {
  const auto object = real::object_at(address);
  return object && is_nvidia_file(object->loader_name);
}

// Between a Python program and the driver stands libffi or a binding, which says nothing to a user.
void Source::made_by(const void* caller) {
  const auto object = real::object_at(caller);
  const std::string_view name = object ? file_name(object->loader_name) : "";
  const bool go_between = name.starts_with("libffi") || name.starts_with("libcudart") ||
                          name.find(".cpython-") != std::string_view::npos;
  file_ = object && !go_between ? object->path() : real::program_path();
  in_memory_ = true;
  is_nvidia_library_ = is_nvidia_file(file_);
}

Bytes Source::keep(Bytes bytes) {
  if (is_nvidia_library_) kept_ = false;
  if (!kept_) return {};
  if (copies_.empty()) compiled_ = compilation_of(bytes);
  return Bytes(*copies_.emplace_back(std::make_shared<const std::string>(bytes.text())));
}

Bytes Source::capture(const void* address) {
  const auto object = real::object_at(address);
  if (object && !is_writable(*object, address)) return *object->segment_from(address);
  return keep(is_nvidia_library_ ? Bytes() : measure(address));
}

Source Source::from_pointer(const void* image, const void* caller) {
  const auto wrapper = real::peek<image::Wrapper>(image);
  const bool wrapped = wrapper && wrapper->magic == image::Wrapper::kMagic;
  const void* main = wrapped ? wrapper->fatbin : image;
  Source source;
  if (const auto object = real::object_at(main)) {
    source.file_ = object->path();
    source.is_nvidia_library_ = is_nvidia_file(source.file_);
    source.in_object_ = main;
  } else {
    source.made_by(caller);
    if (!real::peek<char>(main)) source.error_ = Error{"the image's address cannot be read"};
  }
  source.host_file_ = wrapped && !source.in_memory_ ? source.file_ : file_behind(caller);
  source.main_ = source.capture(main);
  if (!wrapped || wrapper->version != image::Wrapper::kLinkedVersion) return source;
  for (std::size_t i = 0; i < kMostObjects; ++i) {
    const void* object = real::peek<const void*>(wrapper->objects + i).value_or(nullptr);
    if (object == nullptr) break;
    source.objects_.push_back(source.capture(object));
  }
  return source;
}

Source Source::from_bytes(const void* data, std::size_t size, const void* caller) {
  Source source;
  source.made_by(caller);
  source.host_file_ = file_behind(caller);
  source.main_ =
      source.keep(device_code_in(real::readable(data, std::min(size, image::kLargestImage))));
  return source;
}

Source Source::from_file(const char* path, const void* caller) {
  Source source;
  // A trace is read in other folders than the program's.
  if (const auto given = real::readable_string(path, PATH_MAX); !given.empty())
    source.file_ = absolute_path(given);
  source.is_nvidia_library_ = is_nvidia_caller(caller);
  source.host_file_ = file_behind(caller);
  const auto file = map_file(source.file_);
  if (!file) {
    source.error_ = file.error();
  } else if (file->bytes.size() > image::kLargestImage) {
    source.error_ = Error{"the file is larger than 2 GB"};
  } else {
    source.main_ = source.keep(device_code_in(file->bytes));
  }
  return source;
}

std::optional<Result<plan::Code>> Source::code() const {
  if (error_) return *error_;
  if (in_object_ != nullptr && copies_.empty()) {
    const auto object = real::object_at(in_object_);
    if (!object || object->path() != file_) return std::nullopt;  // it has been unloaded
  }
  if (!kept_) return std::nullopt;
  auto main = image::read_container(main_);
  if (!main) return main.error();
  if (auto ptx = compiled_ ? image::read_container(Bytes(compiled_->ptx)) : Error{}) {
    ptx->images.front().options = compiled_->ptxas_options;
    main->compilation = {compiled_->compiler, ptx->images.front()};
  }
  plan::Code code{*std::move(main), {}};
  for (const Bytes bytes : objects_) {
    auto object = image::read_container(bytes);
    if (!object) return object.error();
    code.objects.push_back(*std::move(object));
  }
  return code;
}

void Source::shed() {
  if (copies_.empty() || main_.size() <= kLargestIdleCopy) return;
  main_ = {};
  copies_.clear();
  kept_ = false;
}

}  // namespace gpushim::modules
