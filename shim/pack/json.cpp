#include "pack/json.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/text.hpp"

namespace gpushim::pack {
namespace {

constexpr std::size_t kDeepestJson = 32;
constexpr std::size_t kMostJsonValues = 1'000'000;

class JsonBuilder final : public nlohmann::json::json_sax_t {
 public:
  bool null() override { return add({}); }
  bool boolean(bool) override { return add({}); }
  bool binary(binary_t&) override { return add({}); }
  bool number_integer(number_integer_t value) override { return add_number(value); }
  bool number_unsigned(number_unsigned_t value) override { return add_number(value); }
  bool number_float(number_float_t value, const string_t&) override { return add_number(value); }
  bool string(string_t& text) override { return add({.kind = Kind::kText, .text = text}); }
  bool start_array(std::size_t) override { return open(Kind::kList); }
  bool start_object(std::size_t) override { return open(Kind::kObject); }
  bool end_array() override { return close(); }
  bool end_object() override { return close(); }

  bool key(string_t& name) override {
    key_ = name;
    return true;
  }

  bool parse_error(std::size_t, const std::string&,
                   const nlohmann::json::exception& exception) override {
    const std::string_view words = exception.what();
    return stop(fmt::format("it is not JSON: {}", words.substr(words.find(' ') + 1)));
  }

  JsonValue root;
  Error error;

 private:
  using Kind = JsonValue::Kind;

  bool add(JsonValue value) {
    if (++count_ > kMostJsonValues)
      return stop(fmt::format("it has more than {} values", kMostJsonValues));
    value.key = std::exchange(key_, {});
    (open_.empty() ? root : open_.back()->children.emplace_back()) = std::move(value);
    return true;
  }

  template <typename Number>
  bool add_number(Number value) {
    return add({.kind = Kind::kNumber, .number = static_cast<double>(value)});
  }

  bool open(Kind kind) {
    if (open_.size() == kDeepestJson)
      return stop(fmt::format("it is nested more than {} deep", kDeepestJson));
    if (!add({.kind = kind})) return false;
    open_.push_back(open_.empty() ? &root : &open_.back()->children.back());
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  bool stop(std::string why) {
    error = {std::move(why)};
    return false;
  }

  std::vector<JsonValue*> open_;  // only the last one grows, so the others stay where they are
  std::string key_;
  std::size_t count_ = 0;
};

}  // namespace

const JsonValue* JsonValue::member(std::string_view name) const {
  const JsonValue* found = nullptr;
  for (const JsonValue& child : children) {
    if (child.key == name) found = &child;
  }
  return found;
}

Result<JsonValue> read_json(std::string_view text) {
  JsonBuilder builder;
  if (!nlohmann::json::sax_parse(text, &builder, nlohmann::json::input_format_t::json, true, true))
    return builder.error;
  return std::move(builder.root);
}

}  // namespace gpushim::pack
