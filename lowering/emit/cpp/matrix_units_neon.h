#if defined(TILEWRIGHT_EMULATED_ARM_NEON_H)
#define TW_UNIT(feature) static inline
#elif defined(__linux__) && __clang_major__ >= 16
#define TW_UNIT(feature) [[gnu::target(feature)]] static inline
#include <sys/auxv.h>
#elif defined(__linux__) && __GNUC__ >= 10
#define TW_UNIT(feature) [[gnu::target("arch=armv8.2-a+" feature)]] static inline
#include <sys/auxv.h>
#endif

namespace tw {

#ifdef TW_UNIT

static inline bool has_dots([[maybe_unused]] bool for_bytes) {
#ifdef TILEWRIGHT_EMULATED_ARM_NEON_H
  return true;
#else
  // HWCAP_ASIMDDP and HWCAP2_BF16, which older headers lack.
  return for_bytes ? getauxval(AT_HWCAP) >> 20 & 1 : getauxval(AT_HWCAP2) >> 14 & 1;
#endif
}

// Sums of `rows` by 16. A macro, since a function for one feature cannot be shared with the other.
#define TW_DOT_ROWS(feature, T, Sum, Sums, Factors, dot) \
  template <int rows> TW_UNIT(feature) void dot_rows(const Product<T, Sum> p, int column) { \
    Sums sums[rows * 4] = {}; \
    uint8x16_t right[4]; \
    Sum* const target = p.target + column; \
    _Pragma("GCC unroll 24") for (int n = 0; n < rows * 4; ++n) \
      if (p.accumulates) sums[n] = Sums(vld1q_u8((const uint8_t*)(target + n / 4 * p.target_stride + n % 4 * 4))); \
    for (int64_t s = 0; s < p.steps; ++s) { \
      _Pragma("GCC unroll 4") for (int j = 0; j < 4; ++j) \
        right[j] = vld1q_u8((const uint8_t*)(p.right + s * p.right_stride + (column + 4 * j) * p.group)); \
      _Pragma("GCC unroll 6") for (int i = 0; i < rows; ++i) { \
        uint32_t word; \
        __builtin_memcpy(&word, p.left + i * p.left_stride + s * p.group, 4); \
        _Pragma("GCC unroll 4") for (int j = 0; j < 4; ++j) \
          sums[4 * i + j] = dot(sums[4 * i + j], Factors(right[j]), Factors(vdupq_n_u32(word))); \
      } \
    } \
    _Pragma("GCC unroll 24") for (int n = 0; n < rows * 4; ++n) \
      vst1q_u8((uint8_t*)(target + n / 4 * p.target_stride + n % 4 * 4), uint8x16_t(sums[n])); \
  }
TW_DOT_ROWS("dotprod", int8_t, int32_t, int32x4_t, int8x16_t, vdotq_s32)
TW_DOT_ROWS("bf16", uint16_t, float, float32x4_t, bfloat16x8_t, vbfdotq_f32)

template <int rows, int columns, class T, class Sum> static void dot_bands(Product<T, Sum>& p) {
  for (; p.rows >= rows; p.skip_rows(rows))
    for (int column = 0; column < columns; column += 16) dot_rows<rows>(p, column);
}

#endif

template <Unit unit, int columns, class T, class Sum> [[gnu::noinline]] static void product(Product<T, Sum> p) {
#ifdef TW_UNIT
  if constexpr (unit != Unit::plain) {
    if (static const bool is_there = has_dots(sizeof(T) == 1); is_there)
      return dot_bands<4, columns>(p), dot_bands<2, columns>(p), dot_bands<1, columns>(p);
  }
#endif
  plain_product<columns>(p);
}

}  // namespace tw
