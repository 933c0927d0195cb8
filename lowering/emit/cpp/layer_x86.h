// What AVX2 and AVX-512 share: comparisons for math.h, and the accesses that have no instruction.

TW_INLINE M is_less(F a, F b) { return compare<_CMP_LT_OQ>(a, b); }
TW_INLINE M is_equal(F a, F b) { return compare<_CMP_EQ_OQ>(a, b); }
TW_INLINE M is_unequal(F a, F b) { return compare<_CMP_NEQ_UQ>(a, b); }
TW_INLINE M is_less_or_greater(F a, F b) { return compare<_CMP_NEQ_OQ>(a, b); }

// Bit i of `active` enables lane i.
template <class V, class T> static inline V load_lanes(const T* source, uint64_t active) {
  T lanes[sizeof(V) / sizeof(T)] = {};
  for (; active; active &= active - 1) lanes[__builtin_ctzll(active)] = source[__builtin_ctzll(active)];
  return from_lanes<V>(lanes);
}

template <class V, class T> static inline void store_lanes(T* target, uint64_t active, V vector) {
  for (; active; active &= active - 1)
    target[__builtin_ctzll(active)] = lane<T>(vector, __builtin_ctzll(active));
}

// The first `count` lanes, in pieces of falling size.
template <int lanes, class T> TW_INLINE void store_first(T* target, int64_t count, __m256i vector) {
  if (count <= 0) return;
  const int bytes = int(count < lanes ? count : lanes) * sizeof(T);
  char* next = (char*)target;
  if (bytes & 32) return _mm256_storeu_si256((__m256i*)next, vector);
  __m128i part = _mm256_castsi256_si128(vector);
  if (bytes & 16) {
    _mm_storeu_si128((__m128i*)next, part);
    part = _mm256_extracti128_si256(vector, 1), next += 16;
  }
  if (bytes & 8) store_low<8>(next, part), part = _mm_srli_si128(part, 8), next += 8;
  if (bytes & 4) store_low<4>(next, part), part = _mm_srli_si128(part, 4), next += 4;
  if (bytes & 2) store_low<2>(next, part), part = _mm_srli_si128(part, 2), next += 2;
  if (bytes & 1) store_low<1>(next, part);
}

template <class V, class Offset, class T, class Offsets>
static inline V gather_lanes(const T* source, uint64_t active, Offsets offsets) {
  T lanes[sizeof(V) / sizeof(T)] = {};
  for (; active; active &= active - 1) {
    const int index = __builtin_ctzll(active);
    lanes[index] = source[lane<Offset>(offsets, index)];
  }
  return from_lanes<V>(lanes);
}

template <class Offset, class T, class Offsets, class V>
static inline void scatter_lanes(T* target, uint64_t active, Offsets offsets, V vector) {
  for (; active; active &= active - 1) {
    const int index = __builtin_ctzll(active);
    target[lane<Offset>(offsets, index)] = lane<T>(vector, index);
  }
}

template <int bytes> static inline __m128i load_low(const void* source) {
  int64_t low = 0;
  __builtin_memcpy(&low, source, bytes);
  return _mm_cvtsi64_si128(low);
}
