#pragma once

#include <array>

#include "numbers.hpp"

// Instructions that each thread computes alone, from registers to registers.
namespace gpushim::cases {

// What the manual allows for one element of a result.
struct Expected {
  u64 bits = 0;
  // If set, any NaN may stand for a NaN, and a number may be `tolerance` away from `exact`.
  const Format* format = nullptr;
  double exact = 0;
  double tolerance = -1;
};

using Row = std::array<u64, 4>;  // a value for each source

struct Operation {
  std::string name;
  std::string target;
  // Statements that write %x and %y and read %a, %b, %c and %q, as many as there are types.
  // They may also use %h0, %h1, %r0, %r1 and eight bytes of global memory at [%cell].
  std::string text;
  std::vector<Type> results;
  std::vector<Type> sources;
  // Element number `element` of the results. Of a packed source it is given that element alone.
  std::function<Expected(const Row&, int element)> model;
  // The `index`th of the inputs that are hard for this operation, as elements.
  std::function<Row(Random&, unsigned index)> trap;
  // The sources that may be literals, such as "bc".
  std::string literals;
};

// `opcode` with one result, and with its sources in order.
Operation plain_operation(std::string_view target, const Opcode& opcode, Type result,
                          std::vector<Type> sources);

// Runs the operation on every value of a lone source of up to 16 bits an element, or else on edges,
// traps and random values. Runs it again on some of these under guards, with each result in the
// register of each source that fits, and with literals.
Recipe recipe_of(const Operation& operation);

// What .ftz, .sat, .relu, .satfinite and the rounding mode make of an exact result.
class Finish {
 public:
  explicit Finish(const Opcode& opcode);
  Rounding rounding() const { return rounding_; }
  Real source(const Type& type, u64 bits) const;
  Expected result(const Format& format, Real exact) const;

 private:
  Rounding rounding_;
  bool ftz_, sat_, relu_, satfinite_, canonical_;
};

std::vector<Operation> conversion_operations();

}  // namespace gpushim::cases
