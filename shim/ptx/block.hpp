#pragma once

#include <emmintrin.h>

#include <cstring>

namespace gpushim::ptx {

// Sixteen characters, classified at once: each answer has one bit for each, the first lowest. PTX's
// tokens are short and of every length, so a loop over characters mispredicts at each one's end.
class Block {
 public:
  static constexpr int kSize = 16;

  // Characters past `end` read as NUL.
  Block(const char* at, const char* end) {
    if (end - at >= kSize) {
      std::memcpy(&bytes_, at, kSize);
    } else {
      bytes_ = _mm_setzero_si128();
      std::memcpy(&bytes_, at, end - at);
    }
  }

  unsigned equal_to(char c) const {
    return _mm_movemask_epi8(_mm_cmpeq_epi8(bytes_, _mm_set1_epi8(c)));
  }

  // What a name can start with, apart from %.
  unsigned letters() const {
    return within(_mm_or_si128(bytes_, _mm_set1_epi8(0x20)), 'a', 'z') | equal_to('_') |
           equal_to('$');
  }

  unsigned word_characters() const {
    return letters() | within(bytes_, '0', '9') | equal_to('%') | equal_to('.');
  }

 private:
  static unsigned within(__m128i bytes, char first, char last) {
    return _mm_movemask_epi8(_mm_and_si128(_mm_cmpgt_epi8(bytes, _mm_set1_epi8(first - 1)),
                                           _mm_cmplt_epi8(bytes, _mm_set1_epi8(last + 1))));
  }

  __m128i bytes_;
};

}  // namespace gpushim::ptx
