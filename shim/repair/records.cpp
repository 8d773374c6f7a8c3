#include "repair/records.hpp"

namespace gpushim::repair {
namespace {

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

// Each type's fields are listed once, for writing and reading. The bindings stop compiling when a
// field is added.
void fields(auto& visit, Is<Contents> auto& contents) {
  auto& [part_count, kernels, part_of, has_managed_variables] = contents;
  visit(part_count, kernels, part_of, has_managed_variables);
}

void fields(auto& visit, Is<ptx::Refusal> auto& refusal) {
  auto& [instruction, reason] = refusal;
  visit(instruction, reason);
}

void fields(auto& visit, Is<ptx::Outcome> auto& outcome) {
  auto& [name, refusal, stub, griddepcontrol_removed, slow] = outcome;
  visit(name, refusal, stub, griddepcontrol_removed, slow);
}

void fields(auto& visit, Is<Translation> auto& translation) {
  auto& [entry, kernels, compiler, cached, source_sm] = translation;
  visit(kernels, compiler, source_sm, entry.kind, entry.arch.sm, entry.arch.lock,
        entry.ptx_version.major, entry.ptx_version.minor, entry.content);
}

using Numbers = decltype(Contents::part_of);

class Writer {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  std::string record;

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const auto number = static_cast<std::uint64_t>(value);
      record += Bytes(&number, sizeof number).text();
    } else {
      fields(*this, value);
    }
  }
  void put(const std::string& text) {
    put(text.size());
    record += text;
  }
  template <typename T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <typename T>
  void put(const std::vector<T>& values) {
    put(values.size());
    for (const T& value : values) put(value);
  }
  void put(const Numbers& numbers) {
    put(numbers.size());
    for (const auto& [name, number] : numbers) (*this)(name, number);
  }
};

class Reader {
 public:
  explicit Reader(std::string_view record) : rest_(record) {}
  void operator()(auto&... values) { (get(values), ...); }
  bool read_all() const { return sound_ && rest_.size() == 0; }

 private:
  Bytes take(std::uint64_t size) {
    const auto taken = rest_.slice(0, size);
    sound_ = sound_ && taken;
    rest_ = rest_.from(size);
    return taken.value_or(Bytes());
  }
  std::uint64_t number() { return take(sizeof(std::uint64_t)).read<std::uint64_t>(0).value_or(0); }

  template <typename T>
  void get(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      value = static_cast<T>(number());
    } else {
      fields(*this, value);
    }
  }
  void get(std::string& text) { text = take(number()).text(); }
  template <typename T>
  void get(std::optional<T>& value) {
    if (number() != 0) get(value.emplace());
  }
  template <typename T>
  void get(std::vector<T>& values) {
    for (auto left = number(); left > 0 && sound_; --left) get(values.emplace_back());
  }
  void get(Numbers& numbers) {
    for (auto left = number(); left > 0 && sound_; --left) {
      std::string name;
      get(name);
      get(numbers[std::move(name)]);
    }
  }

  Bytes rest_;
  bool sound_ = true;
};

std::string write(const auto& value) {
  Writer writer;
  writer(value);
  return std::move(writer.record);
}

bool read(std::string_view record, auto& value) {
  Reader reader(record);
  reader(value);
  return reader.read_all();
}

}  // namespace

std::string encode(const Contents& contents) { return write(contents); }
std::string encode(const Translation& translation) { return write(translation); }
bool decode(std::string_view record, Contents& contents) { return read(record, contents); }
bool decode(std::string_view record, Translation& translation) { return read(record, translation); }

}  // namespace gpushim::repair
