#include "trace/call_line.hpp"

#include "base/text.hpp"
#include "trace/log.hpp"
#include "trace/memo.hpp"
#include "trace/old_numbers.hpp"
#include "trace/value.hpp"
#include "trace/writer/heading.hpp"

namespace gpushim::trace {
namespace {

constexpr std::size_t kLongestLine = 8192;
constexpr std::size_t kLongestValue = 128;

struct Field {
  std::string key;  // with the punctuation before and after it
  api::Parameter parameter;
  Kind kind;
};

// What all calls of one function with one status have in common.
struct Form {
  std::string start;
  std::vector<Field> fields;
  bool plain = true;
};

constinit Memo<Form> forms;
constinit Memo<std::string_view> status_names;
constinit Memo<Value> enumerators;

Form form_of(const api::Call& call, int status) {
  const std::string_view name = status_name(call.function(), in_todays_numbers(call, status));
  Form form{fmt::format(R"("api":"{}","status":{},"args":{{)", call.function().name(),
                        status_json(status, name).text())};
  std::size_t longest = form.start.size() + kLongestValue;
  for (const api::Parameter& parameter : parameters_of(call)) {
    form.fields.push_back(
        {fmt::format("{}{}\":", form.fields.empty() ? "\"" : ",\"", parameter.name), parameter,
         kind_of(parameter.type)});
    longest += form.fields.back().key.size() + kLongestValue;
    if (form.fields.back().kind == Kind::kText || longest > kLongestLine) form.plain = false;
  }
  return form;
}

// Its text, if it has any, is gpushim's own and needs no escaping.
struct PutValue {
  char* out;

  char* operator()(std::integral auto number) const { return put(out, number); }
  char* operator()(double number) const {
    char* end = std::to_chars(out, out + kLongestValue, number).ptr;
    const bool whole = std::string_view(out, end).find_first_of(".e") == std::string_view::npos;
    return whole ? put(end, ".0") : end;
  }
  char* operator()(const std::string& text) const {
    return put(put(put(out, "\""), std::string_view(text).substr(0, kLongestValue - 2)), "\"");
  }
  char* operator()(const std::vector<std::uint64_t>& numbers) const {
    char* end = out;
    for (const std::uint64_t number : numbers) end = put(put(end, end == out ? "[" : ","), number);
    return put(end, "]");
  }
};

// The commonest kinds do not go through a Value.
char* put_argument(char* out, const api::Call& call, const Field& field) {
  const int slot = field.parameter.slot;
  if (field.kind == Kind::kPointer)
    return put(put(put(out, "\"0x"), call.get<std::uint64_t>(slot), 16), "\"");
  if (field.kind == Kind::kU32) return put(out, call.get<std::uint32_t>(slot));
  if (field.kind == Kind::kI32) return put(out, call.get<std::int32_t>(slot));
  const auto value = [&] { return decode(call, field.parameter, field.kind); };
  const Value* known =
      field.kind == Kind::kEnumeration
          ? enumerators.get(field.parameter.type.data(), call.get<int>(slot), value)
          : nullptr;
  return known != nullptr ? std::visit(PutValue{out}, *known) : std::visit(PutValue{out}, value());
}

}  // namespace

// A status that the shim infers at a driver call may be the runtime's.
std::string_view status_name(api::Function function, int status) {
  const auto find = [&] {
    std::string_view name = api::status_name(function.library(), status);
    if (name.empty() && function.library() == api::Library::kDriver)
      name = api::status_name(api::Library::kRuntime, status);
    return name.empty() ? "unknown" : name;
  };
  const std::string_view* known = status_names.get(function.name(), status, find);
  return known != nullptr ? *known : find();
}

Json status_json(int code, std::string_view name) {
  return Json::object({{"code", code}, {"name", name}});
}

bool write_plain_call(const api::Call& call, int status, std::chrono::nanoseconds duration) {
  const Form* form = forms.get(&call.binding(), status, [&] { return form_of(call, status); });
  if (form == nullptr || !form->plain) return false;
  std::array<char, kLongestLine> text;
  char* out = put(text.data(), form->start);
  for (const Field& field : form->fields) out = put_argument(put(out, field.key), call, field);
  out = put(put(out, R"(},"duration_ns":)"), duration.count());
  write_call({text.data(), put(out, "}")});
  return true;
}

}  // namespace gpushim::trace
