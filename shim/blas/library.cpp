#include "blas/library.hpp"

#include <atomic>

#include "real/objects.hpp"

namespace gpushim::blas {
namespace {

struct Known {
  const void* function;  // a binding may be led to another library before its first handle
  Library library;
  const Known* next;
};

constinit std::atomic<const Known*> newest{nullptr};

}  // namespace

const Library& library_of(const api::Call& call) {
  const void* function = call.binding().real;
  for (const Known* known = newest; known != nullptr; known = known->next) {
    if (known->function == function) return known->library;
  }
  const real::Object object = real::object_at(function).value();
  auto* known =
      new Known{function, {object.symbols(), object.major_version(), object.path()}, newest};
  while (!newest.compare_exchange_weak(known->next, known)) {
  }
  return known->library;
}

}  // namespace gpushim::blas
