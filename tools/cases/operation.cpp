#include "operation.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

namespace gpushim::cases {
namespace {

constexpr std::string_view kSourceNames = "abcq";
constexpr std::string_view kResultNames = "xy";
constexpr unsigned kSampledRows = 2048;
constexpr unsigned kVariedRows = 200;

// In memory every value has a cell of eight bytes. An input record has the sources, then a guard,
// then what the results hold beforehand.
struct Record {
  Row sources;
  u64 guard;
  u64 stale;
};

// A way to write the statements.
struct Variant {
  std::string guard;
  int result = -1;  // if set, it shares the register of `source`
  int source = -1;
  std::optional<u64> literal;  // if set, it stands for `source`

  bool runs(const Record& record) const {
    return guard.empty() || (guard == "@%guard ") == (record.guard != 0);
  }
};

std::string literal_text(const Type& type, u64 bits) {
  if (!type.format) return hex(bits);
  const std::string digits = hex(bits).substr(2);
  return fmt::format("{}{}{}", type.bits == 32 ? "0f" : "0d",
                     std::string(type.bits / 4 - digits.size(), '0'), digits);
}

std::vector<Variant> variants_of(const Operation& operation) {
  std::vector<Variant> variants = {{"@%guard "}};
  for (int s = 0; s < std::ssize(operation.sources); ++s) {
    const Type& type = operation.sources[s];
    for (int r = 0; r < std::ssize(operation.results); ++r) {
      if (operation.results[r].register_bits() != type.register_bits()) continue;
      variants.push_back({"", r, s});
      variants.push_back({"@!%guard ", r, s});
    }
    if (operation.literals.find(kSourceNames[s]) == std::string::npos) continue;
    const auto literals = type.format ? std::vector<u64>{type.format->encode(-1.51171875)}
                                      : std::vector<u64>{0, 5, 40, 0x81ff7f80 & ones(type.bits)};
    for (const u64 literal : literals) variants.push_back({"", -1, s, literal});
  }
  return variants;
}

Row packed_row(const Operation& operation, const Row& low, const Row& high) {
  Row row = low;
  for (std::size_t s = 0; s < operation.sources.size(); ++s) {
    if (operation.sources[s].elements == 2) row[s] |= high[s] << operation.sources[s].bits;
  }
  return row;
}

std::vector<Row> exhaustive_rows(const Operation& operation) {
  const Type& type = operation.sources[0];
  const u64 count = type.format ? 2 * type.format->sign() : u64{1} << type.bits;
  std::vector<Row> rows;
  for (u64 low = 0; low < count; ++low) {
    if (type.elements == 2 && type.register_bits() <= 16) {
      for (u64 high = 0; high < count; ++high) rows.push_back(packed_row(operation, {low}, {high}));
    } else {
      // An odd multiplier takes the other half through every value too.
      rows.push_back(packed_row(operation, {low}, {(low * 40503 + 1) % count}));
    }
  }
  return rows;
}

std::vector<Row> sampled_rows(const Operation& operation, Random& random) {
  const std::vector<Type>& types = operation.sources;
  std::vector<std::vector<u64>> edges(types.size());
  std::ranges::transform(types, edges.begin(), &Type::edges);
  const auto random_row = [&](unsigned edges_in_eight) {
    Row row{};
    for (std::size_t s = 0; s < types.size(); ++s) {
      const bool edge = random() % 8 < edges_in_eight;
      row[s] = edge ? edges[s][random() % edges[s].size()] : types[s].sample(random);
    }
    return row;
  };

  std::vector<Row> elements;
  for (const u64 a : edges[0]) {
    for (const u64 b : types.size() > 1 ? edges[1] : std::vector<u64>{0}) {
      elements.push_back(random_row(8));
      elements.back()[0] = a;
      elements.back()[1] = b;
    }
  }
  for (unsigned i = 0; i < kSampledRows; ++i) {
    elements.push_back(random_row(i % 4 == 0 ? 6 : 1));
    if (operation.trap) elements.push_back(operation.trap(random, i));
  }
  std::vector<Row> rows(elements.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = packed_row(operation, elements[i], elements.rbegin()[i]);
  }
  return rows;
}

std::vector<Record> records_of(const Operation& operation) {
  Random random = seeded_by(operation.name);
  const bool small = operation.sources.size() == 1 && operation.sources[0].bits <= 16;
  const auto rows = small ? exhaustive_rows(operation) : sampled_rows(operation, random);
  std::vector<Record> records;
  records.reserve(kVariedRows + rows.size());
  for (unsigned i = 0; i < kVariedRows; ++i) {
    records.push_back({rows[random() % rows.size()], random() % 2, random()});
  }
  for (const Row& row : rows) records.push_back({row});
  return records;
}

std::string declaration(const Type& type, char name) {
  return fmt::format(".reg .{} %{};\n",
                     type.bits == 1 ? "pred" : fmt::format("b{}", type.register_bits()), name);
}

std::string load(const Type& type, std::string_view name, std::size_t offset) {
  const std::string address = fmt::format(", [%record+{}];\n", offset);
  if (type.bits != 1)
    return fmt::format("ld.global.b{} %{}{}", type.register_bits(), name, address);
  return fmt::format("ld.global.b32 %r0{}and.b32 %r0, %r0, 1; setp.ne.b32 %{}, %r0, 0;\n", address,
                     name);
}

std::string store(const Type& type, char name, std::size_t offset) {
  const std::string address = fmt::format(" [%cell+{}], %", offset);
  if (type.bits != 1)
    return fmt::format("st.global.b{}{}{};\n", type.register_bits(), address, name);
  return fmt::format("selp.b32 %r0, 1, 0, %{}; st.global.b32{}r0;\n", name, address);
}

std::string statements(const Operation& operation, const Variant& variant) {
  std::string text = operation.text;
  if (variant.source >= 0) {
    const std::string substitute =
        variant.literal ? literal_text(operation.sources[variant.source], *variant.literal)
                        : fmt::format("%{}", kResultNames[variant.result]);
    for (const char after : {',', ';'}) {
      text = replaced(text, fmt::format("%{}{}", kSourceNames[variant.source], after),
                      fmt::format("{}{}", substitute, after));
    }
  }
  std::string guarded;
  for (const std::string_view statement : split(text, ';')) {
    guarded += fmt::format("{}{};\n", variant.guard, trim(statement));
  }
  return guarded;
}

// Where the value is that a result holds beforehand.
std::size_t stale_offset(const Variant& variant, int result) {
  return variant.result == result ? 8 * variant.source : offsetof(Record, stale);
}

// A loop over some records, which leaves a cell for each record, variant and result.
struct Pass {
  std::size_t first_record, end_record;
  std::vector<Variant> variants;

  std::string text(const Operation& operation, std::size_t first_cell) const {
    const std::size_t stride = 8 * variants.size() * operation.results.size();
    std::string body = fmt::format(
        "mov.u32 %index, %thread;\n"
        "from{}:\n"
        "mad.wide.u32 %record, %index, {}, %in;\n"
        "add.u64 %record, %record, {};\n"
        "mad.wide.u32 %cell, %index, {}, %out;\n"
        "add.u64 %cell, %cell, {};\n",
        first_record, sizeof(Record), first_record * sizeof(Record), stride, 8 * first_cell);
    for (std::size_t s = 0; s < operation.sources.size(); ++s) {
      body += load(operation.sources[s], kSourceNames.substr(s, 1), 8 * s);
    }
    if (variants.size() > 1) body += load({1}, "guard", offsetof(Record, guard));
    for (const Variant& variant : variants) {
      std::string stores;
      for (int r = 0; r < std::ssize(operation.results); ++r) {
        body += load(operation.results[r], kResultNames.substr(r, 1), stale_offset(variant, r));
        stores += store(operation.results[r], kResultNames[r], 8 * r);
      }
      body += fmt::format("{}{}add.u64 %cell, %cell, {};\n", statements(operation, variant), stores,
                          8 * operation.results.size());
    }
    return fmt::format(
        "{}add.u32 %index, %index, {};\nsetp.lt.u32 %more, %index, {};\n@%more bra from{};\n", body,
        kThreads, end_record - first_record, first_record);
  }
};

bool allows(const Expected& expected, u64 bits) {
  if (bits == expected.bits) return true;
  if (!expected.format) return false;
  const Real value = expected.format->decode(bits);
  if (std::isnan(expected.format->decode(expected.bits))) return std::isnan(value);
  return std::abs(value - expected.exact) <= expected.tolerance;
}

class Judge {
 public:
  Judge(Operation operation, std::vector<Record> records, std::vector<Pass> passes)
      : operation_(std::move(operation)),
        records_(std::move(records)),
        passes_(std::move(passes)) {}

  std::string operator()(std::span<const std::uint8_t> output) const {
    const std::uint8_t* cells = output.data();
    for (const Pass& pass : passes_) {
      for (std::size_t i = pass.first_record; i < pass.end_record; ++i) {
        for (const Variant& variant : pass.variants) {
          std::string fault = judge(records_[i], variant, cells);
          if (!fault.empty()) return fault;
          cells += 8 * operation_.results.size();
        }
      }
    }
    return {};
  }

 private:
  Expected expect(const Record& record, const Variant& variant, int result, int element) const {
    if (!variant.runs(record)) {
      const u64 stale = variant.result == result ? record.sources[variant.source] : record.stale;
      const int bits = operation_.results[result].bits;
      return {stale >> (element * bits) & ones(bits)};
    }
    // Two results are never packed as well.
    element += result;
    Row row = record.sources;
    if (variant.literal) row[variant.source] = *variant.literal;
    for (std::size_t s = 0; s < operation_.sources.size(); ++s) {
      const Type& type = operation_.sources[s];
      if (type.elements == 2) row[s] = row[s] >> (element * type.bits) & ones(type.bits);
    }
    return operation_.model(row, element);
  }

  std::string judge(const Record& record, const Variant& variant, const std::uint8_t* cells) const {
    for (int r = 0; r < std::ssize(operation_.results); ++r) {
      const Type& type = operation_.results[r];
      u64 cell = 0;
      std::memcpy(&cell, cells + 8 * r, sizeof cell);
      for (int element = 0; element < type.elements; ++element) {
        const u64 bits = cell >> (element * type.bits) & ones(type.bits);
        const Expected expected = expect(record, variant, r, element);
        if (allows(expected, bits)) continue;
        std::string fault =
            fmt::format("{}with", replaced(statements(operation_, variant), "\n", " "));
        for (std::size_t s = 0; s < operation_.sources.size(); ++s) {
          fault += fmt::format(" {}={}", kSourceNames[s], hex(record.sources[s]));
        }
        return fmt::format("{}{} gave {} in element {} of {}, not {}", fault,
                           variant.runs(record) ? "" : " and a false guard", hex(bits), element,
                           kResultNames[r], hex(expected.bits));
      }
    }
    return {};
  }

  Operation operation_;
  std::vector<Record> records_;
  std::vector<Pass> passes_;
};

Case case_of(const Operation& operation) {
  std::vector<Record> records = records_of(operation);
  // Every thread goes through a loop at least once.
  while (records.size() < kVariedRows + kThreads) records.push_back(records.back());
  std::vector<Pass> passes = {{kVariedRows, records.size(), {{}}},
                              {0, kVariedRows, variants_of(operation)}};
  passes[1].variants.push_back({"@!%guard "});

  std::string body =
      ".reg .pred %guard, %more; .reg .b16 %h<2>; .reg .b32 %r<2>, %index;\n"
      ".reg .b64 %record, %cell;\n";
  for (std::size_t s = 0; s < operation.sources.size(); ++s) {
    body += declaration(operation.sources[s], kSourceNames[s]);
  }
  for (std::size_t r = 0; r < operation.results.size(); ++r) {
    body += declaration(operation.results[r], kResultNames[r]);
  }
  std::size_t cells = 0;
  for (const Pass& pass : passes) {
    body += pass.text(operation, cells);
    cells +=
        (pass.end_record - pass.first_record) * pass.variants.size() * operation.results.size();
  }

  Case result = kernel_case(operation.name, operation.target, body);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(records.data());
  result.input.assign(bytes, bytes + records.size() * sizeof(Record));
  result.output_size = 8 * cells;
  result.check = Judge(operation, std::move(records), std::move(passes));
  return result;
}

}  // namespace

Operation plain_operation(std::string_view target, const Opcode& opcode, Type result,
                          std::vector<Type> sources) {
  Operation operation{opcode.text(), std::string(target), opcode.text() + " %x", {result}};
  for (std::size_t s = 0; s < sources.size(); ++s) {
    operation.text += fmt::format(", %{}", kSourceNames[s]);
    if (sources[s].elements == 1 && sources[s].bits >= 32) operation.literals += kSourceNames[s];
  }
  operation.text += ';';
  operation.sources = std::move(sources);
  return operation;
}

Recipe recipe_of(const Operation& operation) {
  return {operation.name, [operation] { return case_of(operation); }};
}

Finish::Finish(const Opcode& opcode)
    : rounding_(rounding_of(opcode)),
      ftz_(opcode.has("ftz")),
      sat_(opcode.has("sat")),
      relu_(opcode.has("relu")),
      satfinite_(opcode.has("satfinite")),
      canonical_(relu_ || opcode.has("NaN")) {}

Real Finish::source(const Type& type, u64 bits) const {
  return type.value(ftz_ && type.format ? type.format->flushed(bits) : bits);
}

Expected Finish::result(const Format& format, Real exact) const {
  if (std::isnan(exact)) {
    if (sat_) return {0};
    // The layout of tf32 is the implementation's, so it has no known canonical NaN.
    return {format.canonical_nan(), canonical_ && format.padding == 0 ? nullptr : &format};
  }
  if ((sat_ || relu_) && std::signbit(exact)) return {0};
  u64 bits = format.encode(sat_ ? std::min<Real>(exact, 1) : exact, rounding_);
  if (satfinite_) bits = (bits & format.sign()) | std::min(bits & ~format.sign(), format.largest());
  return {ftz_ ? format.flushed(bits) : bits};
}

}  // namespace gpushim::cases
