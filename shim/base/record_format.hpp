#pragma once

#include <concepts>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/bytes.hpp"

// Values as bytes. A structure lists its fields once, for writing and reading, in a function
// `fields(visit, value)` of its own namespace.
namespace gpushim {

template <typename T, typename Plain>
concept Is = std::same_as<std::remove_const_t<T>, Plain>;

class RecordWriter {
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
  void put(std::string_view text) {
    put(text.size());
    record += text;
  }
  void put(const std::string& text) { put(std::string_view(text)); }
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
  template <typename T>
  void put(const std::unordered_map<std::string, T>& values) {
    put(values.size());
    for (const auto& [name, value] : values) (*this)(name, value);
  }
};

class RecordReader {
 public:
  explicit RecordReader(std::string_view record) : rest_(record) {}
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
  void get(std::string_view& text) { text = take(number()).text(); }
  void get(std::string& text) { text = take(number()).text(); }
  template <typename T>
  void get(std::optional<T>& value) {
    if (number() != 0) get(value.emplace());
  }
  template <typename T>
  void get(std::vector<T>& values) {
    for (auto left = number(); left > 0 && sound_; --left) get(values.emplace_back());
  }
  template <typename T>
  void get(std::unordered_map<std::string, T>& values) {
    for (auto left = number(); left > 0 && sound_; --left) {
      std::string name;
      get(name);
      get(values[std::move(name)]);
    }
  }

  Bytes rest_;
  bool sound_ = true;
};

std::string write_record(const auto& value) {
  RecordWriter writer;
  writer(value);
  return std::move(writer.record);
}

// False if `record` is not one. Views in `value` point into it.
bool read_record(std::string_view record, auto& value) {
  RecordReader reader(record);
  reader(value);
  return reader.read_all();
}

}  // namespace gpushim
