#include "blas/library.hpp"

#include <atomic>

#include "real/objects.hpp"

namespace gpushim::blas {
namespace {

struct Known {
  const api::Binding* binding;
  Library library;
  const Known* next;
};

constinit std::atomic<const Known*> newest{nullptr};

}  // namespace

const Library& library_of(const api::Call& call) {
  for (const Known* known = newest; known != nullptr; known = known->next) {
    if (known->binding == &call.binding()) return known->library;
  }
  const real::Object object = real::object_at(call.binding().real).value();
  auto* known =
      new Known{&call.binding(), {object.symbols(), object.major_version(), object.path()}, newest};
  while (!newest.compare_exchange_weak(known->next, known)) {
  }
  return known->library;
}

}  // namespace gpushim::blas
