#if defined(TILEWRIGHT_EMULATED_IMMINTRIN_H)
#define TW_UNIT(features) static inline
#elif defined(__AVX512F__) && (__GNUC__ >= 11 || __clang_major__ >= 13)
#define TW_UNIT(features) [[gnu::target(features)]] static inline
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace tw {

#ifdef TW_UNIT

static inline Unit best_unit([[maybe_unused]] bool for_bytes) {
#ifdef TILEWRIGHT_EMULATED_IMMINTRIN_H
  return Unit::tiles;
#else
  unsigned eax, ebx, ecx, edx, further;
  __cpuid_count(7, 1, further, ebx, ecx, edx);
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  if (!(for_bytes ? ecx >> 11 & 1 : eax >= 1 && further >> 5 & 1)) return Unit::plain;
#ifdef __linux__
  // The process must ask for the tile registers: ARCH_REQ_XCOMP_PERM of XFEATURE_XTILEDATA.
  if (edx >> (for_bytes ? 25 : 22) & 1 && syscall(SYS_arch_prctl, 0x1023, 18) == 0) return Unit::tiles;
#endif
  return Unit::dots;
#endif
}

// Fetches what follows `right`, which is the next panel of packed weights, evenly over so many calls.
class NextPanel {
 public:
  template <class T, class Sum> NextPanel(const Product<T, Sum>& p, int64_t calls) {
    const int64_t bytes = p.steps * p.right_stride * sizeof(T), share = bytes / (calls + !calls) + 1;
    at = uintptr_t(p.right) + bytes, step = share < 64 ? share : 64;
  }
  void fetch() { __builtin_prefetch((const void*)at, 0, 2), at += step; }

 private:
  uintptr_t at, step;
};

// VNNI takes one factor as unsigned. Each byte of `right` gets 128 more, which this takes off a row's sums.
TW_UNIT("avx512vnni") int32_t excess(const int8_t* row, int64_t steps) {
  __m512i sums = _mm512_setzero_si512();
  uint32_t lanes[16], total = 0;
  int64_t k = 0;
  for (; k + 64 <= 4 * steps; k += 64) sums = _mm512_dpbusd_epi32(sums, _mm512_set1_epi8(-128), _mm512_loadu_si512(row + k));
  for (; k < 4 * steps; ++k) total += 128u * row[k];
  _mm512_storeu_si512(lanes, sums);
  for (const uint32_t lane : lanes) total += lane;
  return int32_t(-total);
}
static inline int32_t excess(const uint16_t*, int64_t) { return 0; }

template <int rows, int registers, class T, class Sum>
TW_UNIT("avx512bf16,avx512vnni") void dot_rows(Product<T, Sum>& whole, NextPanel& panel) {
  const Product<T, Sum> p = whole;
  NextPanel next = panel;
  __m512i sums[rows * registers], right[registers];
#pragma GCC unroll 24
  for (int n = 0; n < rows * registers; ++n) {
    const Sum* const place = p.target + n / registers * p.target_stride + n % registers * 16;
    sums[n] = p.accumulates ? _mm512_loadu_si512(place) : _mm512_setzero_si512();
  }
  for (int64_t s = 0; s < p.steps; ++s) {
    next.fetch();
#pragma GCC unroll 4
    for (int j = 0; j < registers; ++j) {
      right[j] = _mm512_loadu_si512(p.right + s * p.right_stride + j * 16 * p.group);
      if (sizeof(T) == 1) right[j] = _mm512_xor_si512(right[j], _mm512_set1_epi8(-128));
    }
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
      int32_t word;
      __builtin_memcpy(&word, p.left + i * p.left_stride + s * p.group, 4);
      const __m512i left = _mm512_set1_epi32(word);
#pragma GCC unroll 4
      for (int j = 0; j < registers; ++j) {
        __m512i& sum = sums[i * registers + j];
        if (sizeof(T) == 1) sum = _mm512_dpbusd_epi32(sum, right[j], left);
        else sum = _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sum), (__m512bh)left, (__m512bh)right[j]));
      }
    }
  }
#pragma GCC unroll 24
  for (int n = 0; n < rows * registers; ++n)
    _mm512_storeu_si512(p.target + n / registers * p.target_stride + n % registers * 16, sums[n]);
  for (int i = 0; i < rows && sizeof(T) == 1; ++i) {
    const __m512i correction = _mm512_set1_epi32(excess(p.left + i * p.left_stride, p.steps));
    for (Sum *first = p.target + i * p.target_stride, *x = first; x < first + 16 * registers; x += 16)
      _mm512_storeu_si512(x, _mm512_add_epi32(_mm512_loadu_si512(x), correction));
  }
  whole.skip_rows(rows), panel = next;
}

template <int columns, class T, class Sum> static void dot_product(Product<T, Sum> p) {
  NextPanel next(p, (p.rows + 5) / 6 * p.steps);
  while (p.rows >= 6) dot_rows<6, columns / 16>(p, next);
  while (p.rows >= 2) dot_rows<2, columns / 16>(p, next);
  if (p.rows > 0) dot_rows<1, columns / 16>(p, next);
}

// Tiles 0 to 3 hold 32 by 32 sums, 4 and 5 the upper and lower rows of `left`, and 6 and 7 `right`.
TW_UNIT("amx-tile") void shape_tiles(int upper, int lower) {
  struct {
    uint8_t palette = 1, unused[15] = {};
    uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {};
  } shapes;
  const int rows[] = {upper, upper, lower, lower, upper, lower, 16, 16};
  for (int tile = 0; tile < 8; ++tile) shapes.rows[tile] = uint8_t(rows[tile] ? rows[tile] : 1);
  // GCC does not know how much memory its tile intrinsics read.
  asm volatile("" : : "r"(&shapes) : "memory");
  _tile_loadconfig(&shapes);
  asm volatile("" : : "r"(&shapes) : "memory");
}

#define TW_TILE_DOT(sums, left, right) \
  if (sizeof(T) == 1) _tile_dpbssd(sums, left, right); else _tile_dpbf16ps(sums, left, right)

template <int columns, class T, class Sum> TW_UNIT("amx-tile,amx-bf16,amx-int8") void tile_product(Product<T, Sum> p) {
  const int64_t left_bytes = p.left_stride * sizeof(T), right_bytes = p.right_stride * sizeof(T);
  const int64_t sum_bytes = p.target_stride * 4, blocks = (p.rows + 31) / 32, lines = (31 + blocks) / blocks;
  NextPanel next(p, blocks * (columns / 32) * (p.steps / 16) * lines);
  for (int shaped = 0; p.rows > 0; p.skip_rows(shaped)) {
    const int rows = p.rows < 32 ? int(p.rows) : 32;
    const bool has_lower = rows > 16;
    if (rows != shaped) shape_tiles(has_lower ? 16 : rows, has_lower ? rows - 16 : 0), shaped = rows;
    for (int j = 0; j < columns; j += 32) {
      Sum *const upper = p.target + j, *const lower = upper + 16 * has_lower * p.target_stride;
      if (p.accumulates) {
        _tile_loadd(0, upper, sum_bytes); _tile_loadd(1, upper + 16, sum_bytes);
        _tile_loadd(2, lower, sum_bytes); _tile_loadd(3, lower + 16, sum_bytes);
      } else {
        _tile_zero(0); _tile_zero(1); _tile_zero(2); _tile_zero(3);
      }
      for (int64_t s = 0; s < p.steps; s += 16) {
        const T *const left = p.left + s * p.group, *const right = p.right + s * p.right_stride + j * p.group;
        _tile_loadd(4, left, left_bytes);
        _tile_loadd(6, right, right_bytes);
        TW_TILE_DOT(0, 4, 6);
        _tile_loadd(7, right + 16 * p.group, right_bytes);
        TW_TILE_DOT(1, 4, 7);
        if (has_lower) {
          _tile_loadd(5, left + 16 * p.left_stride, left_bytes);
          TW_TILE_DOT(2, 5, 6);
          TW_TILE_DOT(3, 5, 7);
        }
        for (int line = 0; line < lines; ++line) next.fetch();
      }
      _tile_stored(0, upper, sum_bytes); _tile_stored(1, upper + 16, sum_bytes);
      if (has_lower) { _tile_stored(2, lower, sum_bytes); _tile_stored(3, lower + 16, sum_bytes); }
    }
  }
  _tile_release();
}

#endif

template <Unit unit, int columns, class T, class Sum> [[gnu::noinline]] static void product(Product<T, Sum> p) {
#ifdef TW_UNIT
  if constexpr (unit != Unit::plain) {
    static const Unit best = best_unit(sizeof(T) == 1);
    if constexpr (unit == Unit::tiles) {
      if (Product<T, Sum> whole = p; best == Unit::tiles && p.rows > 0 && p.steps >= 16) {
        whole.steps = p.steps / 16 * 16;
        tile_product<columns>(whole);
        if ((p.steps -= whole.steps) == 0) return;
        p.left += whole.steps * p.group, p.right += whole.steps * p.right_stride, p.accumulates = true;
      }
    }
    if (best != Unit::plain) return dot_product<columns>(p);
  }
#endif
  plain_product<columns>(p);
}

}  // namespace tw
