// The x86 intrinsics that Tilewright emits, lane by lane, for hosts that lack them.
// Masked-off lanes touch no memory. Functions are kept out of line, which makes kernels quick to compile.
// One macro defines a family for several widths and lane types, so a few names here are not real intrinsics.

#ifndef TILEWRIGHT_EMULATED_IMMINTRIN_H
#define TILEWRIGHT_EMULATED_IMMINTRIN_H

#include <stdint.h>

#include "halves.h"

// The members are named as the suffixes of intrinsics are.
#define EMU_REGISTER(name, bits) \
  union name { \
    uint8_t epu8[bits / 8]; uint16_t epu16[bits / 16]; uint32_t epu32[bits / 32]; \
    uint64_t epu64[bits / 64]; int8_t epi8[bits / 8]; int16_t epi16[bits / 16]; \
    int32_t epi32[bits / 32]; int64_t epi64[bits / 64]; float ps[bits / 32]; double pd[bits / 64]; \
  };
#define EMU_REGISTERS(bits) \
  EMU_REGISTER(__m##bits, bits) EMU_REGISTER(__m##bits##d, bits) EMU_REGISTER(__m##bits##i, bits)
EMU_REGISTERS(128) EMU_REGISTERS(256) EMU_REGISTERS(512)

typedef uint8_t __mmask8;
typedef uint16_t __mmask16;
typedef uint32_t __mmask32;
typedef uint64_t __mmask64;

enum {
  _CMP_EQ_OQ = 0, _CMP_UNORD_Q = 3, _CMP_NEQ_UQ = 4, _CMP_ORD_Q = 7, _CMP_EQ_UQ = 8, _CMP_FALSE_OQ = 11,
  _CMP_NEQ_OQ = 12, _CMP_TRUE_UQ = 15, _CMP_LT_OQ = 17, _CMP_LE_OQ = 18, _CMP_NLT_UQ = 21, _CMP_NLE_UQ = 22,
  _CMP_NGE_UQ = 25, _CMP_NGT_UQ = 26, _CMP_GE_OQ = 29, _CMP_GT_OQ = 30,
};
enum {
  _MM_FROUND_TO_NEAREST_INT = 0, _MM_FROUND_TO_NEG_INF = 1, _MM_FROUND_TO_POS_INF = 2, _MM_FROUND_TO_ZERO = 3,
  _MM_FROUND_NO_EXC = 8,
};
enum _MM_MANTISSA_NORM_ENUM { _MM_MANT_NORM_p75_1p5 = 3 };
enum _MM_MANTISSA_SIGN_ENUM { _MM_MANT_SIGN_zero = 1, _MM_MANT_SIGN_nan = 2 };

#define EMU [[gnu::noinline, maybe_unused]] static inline
#define EMU_COUNT(lanes) int(sizeof(lanes) / sizeof(lanes[0]))
#define EMU_EACH(lanes) for (int i = 0; i < EMU_COUNT(lanes); ++i)
// A function body that sets lane i of member s of the result r.
#define EMU_MAP(R, s, ...) { R r; EMU_EACH(r.s) r.s[i] = (__VA_ARGS__); return r; }
#define EMU_MASK(lanes, ...) { uint64_t r = 0; EMU_EACH(lanes) r |= uint64_t(__VA_ARGS__) << i; return r; }
#define EMU_ON (k >> i & 1)

// One lane.

static inline bool emu_compare(double a, double b, int predicate) {
  // For each predicate, whether it holds when a < b, a == b, a > b and when they are unordered.
  const int truths[] = {2, 1, 3, 8, 13, 14, 12, 7, 10, 9, 11, 0, 5, 6, 4, 15};
  return truths[predicate & 15] & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

static inline double emu_round(double a, int mode) {
  if ((mode & 3) == _MM_FROUND_TO_NEAREST_INT) return __builtin_nearbyint(a);
  if ((mode & 3) == _MM_FROUND_TO_ZERO) return __builtin_trunc(a);
  return (mode & 3) == _MM_FROUND_TO_NEG_INF ? __builtin_floor(a) : __builtin_ceil(a);
}

// Only the forms that take the sign of the winner, and only for ordered operands.
static inline double emu_range(double a, double b, int control) {
  const bool a_is_less = a == b ? __builtin_signbit(a) : a < b;
  return a_is_less == (control & 1) ? b : a;
}

static inline double emu_scale(double a, double b) {
  if (b != b) return b;
  return __builtin_ldexp(a, b > 5000 ? 5000 : b < -5000 ? -5000 : int(__builtin_floor(b)));
}

// Only the interval [0.75, 1.5), with NaN for a negative operand.
static inline double emu_mantissa(double a) {
  if (!(a >= 0)) return __builtin_nan("");
  if (a == 0 || __builtin_isinf(a)) return 1;
  int exponent;
  const double half = __builtin_frexp(a, &exponent);
  return half < 0.75 ? 2 * half : half;
}

template <class T> static inline T emu_truncate(double a) {
  const bool is_signed = T(-1) < T(1);
  const double limit = __builtin_ldexp(1, 8 * sizeof(T) - is_signed);
  if (a < limit && (is_signed ? a >= -limit : a > -1)) return T(a);
  return is_signed ? T(-limit) : T(-1);
}

static inline float _cvtsh_ss(uint16_t half) { return emu_from_half(half); }

// Whole registers. p is the prefix, V the register, w its suffix, and T what a pointer points to.

#define EMU_CAST(name, R, V) \
  EMU R name(V a) { R r = {}; __builtin_memcpy(&r, &a, sizeof a < sizeof r ? sizeof a : sizeof r); return r; }
#define EMU_WHOLE(p, V, w, T) \
  EMU V p##_setzero_##w() { return V{}; } \
  EMU V p##_loadu_##w(const T* from) { V r; __builtin_memcpy(&r, from, sizeof r); return r; } \
  EMU void p##_storeu_##w(T* to, V a) { __builtin_memcpy(to, &a, sizeof a); } \
  EMU V p##_and_##w(V a, V b) EMU_MAP(V, epu64, a.epu64[i] & b.epu64[i]) \
  EMU V p##_andnot_##w(V a, V b) EMU_MAP(V, epu64, ~a.epu64[i] & b.epu64[i]) \
  EMU V p##_or_##w(V a, V b) EMU_MAP(V, epu64, a.epu64[i] | b.epu64[i]) \
  EMU V p##_xor_##w(V a, V b) EMU_MAP(V, epu64, a.epu64[i] ^ b.epu64[i])
#define EMU_MASKED(p, V, s, T) \
  EMU V p##_maskz_loadu_##s(uint64_t k, const void* from) { \
    V r = {}; \
    EMU_EACH(r.s) if (EMU_ON) __builtin_memcpy(&r.s[i], (const T*)from + i, sizeof(T)); \
    return r; \
  } \
  EMU void p##_mask_storeu_##s(void* to, uint64_t k, V a) { \
    EMU_EACH(a.s) if (EMU_ON) __builtin_memcpy((T*)to + i, &a.s[i], sizeof(T)); \
  } \
  EMU V p##_maskz_mov_##s(uint64_t k, V a) EMU_MAP(V, s, EMU_ON ? a.s[i] : 0)
#define EMU_UNPACK(p, V, s, n) \
  EMU V p##_unpacklo_##s(V a, V b) EMU_MAP(V, s, (i % 2 ? b : a).s[i / n * n + i % n / 2]) \
  EMU V p##_unpackhi_##s(V a, V b) EMU_MAP(V, s, (i % 2 ? b : a).s[i / n * n + i % n / 2 + n / 2])
#define EMU_ANY_WIDTH(p, bits) \
  EMU_WHOLE(p, __m##bits, ps, float) EMU_WHOLE(p, __m##bits##d, pd, double) \
  EMU_WHOLE(p, __m##bits##i, si##bits, void) \
  EMU_CAST(p##_castps_pd, __m##bits##d, __m##bits) EMU_CAST(p##_castpd_ps, __m##bits, __m##bits##d) \
  EMU_CAST(p##_castps_si##bits, __m##bits##i, __m##bits) \
  EMU_CAST(p##_castsi##bits##_ps, __m##bits, __m##bits##i) \
  EMU_CAST(p##_castpd_si##bits, __m##bits##i, __m##bits##d) \
  EMU_CAST(p##_castsi##bits##_pd, __m##bits##d, __m##bits##i) \
  EMU __m##bits p##_set1_ps(float a) EMU_MAP(__m##bits, ps, a) \
  EMU __m##bits##d p##_set1_pd(double a) EMU_MAP(__m##bits##d, pd, a) \
  EMU __m##bits##i p##_set1_epi8(int8_t a) EMU_MAP(__m##bits##i, epi8, a) \
  EMU __m##bits##i p##_set1_epi16(int16_t a) EMU_MAP(__m##bits##i, epi16, a) \
  EMU __m##bits##i p##_set1_epi32(int32_t a) EMU_MAP(__m##bits##i, epi32, a) \
  EMU __m##bits##i p##_set1_epi64x(int64_t a) EMU_MAP(__m##bits##i, epi64, a) \
  EMU float p##_cvtss_f32(__m##bits a) { return a.ps[0]; } \
  EMU double p##_cvtsd_f64(__m##bits##d a) { return a.pd[0]; } \
  EMU uint64_t p##_test_epi8_mask(__m##bits##i a, __m##bits##i b) \
      EMU_MASK(a.epi8, (a.epi8[i] & b.epi8[i]) != 0) \
  EMU_MASKED(p, __m##bits##i, epi8, int8_t) \
  EMU_UNPACK(p, __m##bits##i, epi8, 16) EMU_UNPACK(p, __m##bits##i, epi16, 8) \
  EMU_UNPACK(p, __m##bits##i, epi32, 4) EMU_UNPACK(p, __m##bits##i, epi64, 2)
EMU_ANY_WIDTH(_mm, 128) EMU_ANY_WIDTH(_mm256, 256) EMU_ANY_WIDTH(_mm512, 512)
#define _mm512_set1_epi64 _mm512_set1_epi64x
EMU_MASKED(_mm512, __m512i, epi16, int16_t) EMU_MASKED(_mm512, __m512i, epi32, int32_t)
EMU_MASKED(_mm512, __m512i, epi64, int64_t) EMU_MASKED(_mm512, __m512, ps, float)
EMU_MASKED(_mm512, __m512d, pd, double)

#define EMU_RESIZE(kind, letter, small, large) \
  EMU_CAST(_mm##large##_cast##kind##large##_##kind##small, __m##small##letter, __m##large##letter) \
  EMU_CAST(_mm##large##_zext##kind##small##_##kind##large, __m##large##letter, __m##small##letter)
#define EMU_RESIZES(small, large) EMU_RESIZE(ps, , small, large) EMU_RESIZE(pd, d, small, large) \
    EMU_RESIZE(si, i, small, large)
EMU_RESIZES(128, 256) EMU_RESIZES(128, 512) EMU_RESIZES(256, 512)

#define EMU_SETR(name, V, s) \
  template <class... T> static inline V name(T... all) \
      { const int64_t lanes[] = {all...}; EMU_MAP(V, s, lanes[i]) }
EMU_SETR(_mm256_setr_epi8, __m256i, epi8) EMU_SETR(_mm256_setr_epi16, __m256i, epi16)
EMU_SETR(_mm256_setr_epi32, __m256i, epi32) EMU_SETR(_mm256_setr_epi64x, __m256i, epi64)
EMU_SETR(_mm512_setr_epi32, __m512i, epi32) EMU_SETR(_mm512_setr_epi64, __m512i, epi64)
EMU __m128i _mm_cvtsi64_si128(int64_t a) EMU_MAP(__m128i, epi64, i ? 0 : a)
EMU int _mm_cvtsi128_si32(__m128i a) { return a.epi32[0]; }

// Arithmetic. s is the suffix, and u its unsigned form.

#define EMU_FLOATS(p, V, s, f) \
  EMU V p##_add_##s(V a, V b) EMU_MAP(V, s, a.s[i] + b.s[i]) \
  EMU V p##_sub_##s(V a, V b) EMU_MAP(V, s, a.s[i] - b.s[i]) \
  EMU V p##_mul_##s(V a, V b) EMU_MAP(V, s, a.s[i] * b.s[i]) \
  EMU V p##_div_##s(V a, V b) EMU_MAP(V, s, a.s[i] / b.s[i]) \
  EMU V p##_max_##s(V a, V b) EMU_MAP(V, s, a.s[i] > b.s[i] ? a.s[i] : b.s[i]) \
  EMU V p##_min_##s(V a, V b) EMU_MAP(V, s, a.s[i] < b.s[i] ? a.s[i] : b.s[i]) \
  EMU V p##_sqrt_##s(V a) EMU_MAP(V, s, __builtin_sqrt##f(a.s[i])) \
  EMU V p##_fmadd_##s(V a, V b, V c) EMU_MAP(V, s, __builtin_fma##f(a.s[i], b.s[i], c.s[i])) \
  EMU V p##_fmsub_##s(V a, V b, V c) EMU_MAP(V, s, __builtin_fma##f(a.s[i], b.s[i], -c.s[i]))
#define EMU_INTEGERS(p, V, s, u, n) \
  EMU V p##_add_##s(V a, V b) EMU_MAP(V, u, uint64_t(a.u[i]) + b.u[i]) \
  EMU V p##_sub_##s(V a, V b) EMU_MAP(V, u, uint64_t(a.u[i]) - b.u[i]) \
  EMU V p##_mullo_##s(V a, V b) EMU_MAP(V, u, uint64_t(a.u[i]) * b.u[i]) \
  EMU V p##_abs_##s(V a) EMU_MAP(V, u, a.s[i] < 0 ? 0 - uint64_t(a.u[i]) : a.u[i]) \
  EMU V p##_max_##s(V a, V b) EMU_MAP(V, s, a.s[i] > b.s[i] ? a.s[i] : b.s[i]) \
  EMU V p##_min_##s(V a, V b) EMU_MAP(V, s, a.s[i] < b.s[i] ? a.s[i] : b.s[i]) \
  EMU V p##_max_##u(V a, V b) EMU_MAP(V, u, a.u[i] > b.u[i] ? a.u[i] : b.u[i]) \
  EMU V p##_min_##u(V a, V b) EMU_MAP(V, u, a.u[i] < b.u[i] ? a.u[i] : b.u[i]) \
  EMU V p##_sllv_##s(V a, V b) EMU_MAP(V, u, b.u[i] < n ? uint64_t(a.u[i]) << b.u[i] : 0) \
  EMU V p##_srlv_##s(V a, V b) EMU_MAP(V, u, b.u[i] < n ? a.u[i] >> b.u[i] : 0) \
  EMU V p##_srav_##s(V a, V b) EMU_MAP(V, s, a.s[i] >> (b.u[i] < n ? b.u[i] : n - 1)) \
  EMU V p##_slli_##s(V a, unsigned b) EMU_MAP(V, u, b < n ? uint64_t(a.u[i]) << b : 0) \
  EMU V p##_srli_##s(V a, unsigned b) EMU_MAP(V, u, b < n ? a.u[i] >> b : 0) \
  EMU V p##_srai_##s(V a, unsigned b) EMU_MAP(V, s, a.s[i] >> (b < n ? b : n - 1))
#define EMU_ARITHMETIC(p, bits) \
  EMU_FLOATS(p, __m##bits, ps, f) EMU_FLOATS(p, __m##bits##d, pd, ) \
  EMU_INTEGERS(p, __m##bits##i, epi8, epu8, 8) EMU_INTEGERS(p, __m##bits##i, epi16, epu16, 16) \
  EMU_INTEGERS(p, __m##bits##i, epi32, epu32, 32) EMU_INTEGERS(p, __m##bits##i, epi64, epu64, 64) \
  EMU __m##bits##i p##_shuffle_epi8(__m##bits##i a, __m##bits##i b) \
      EMU_MAP(__m##bits##i, epi8, b.epi8[i] < 0 ? 0 : a.epi8[i / 16 * 16 + b.epi8[i] % 16]) \
  EMU __m##bits p##_shuffle_ps(__m##bits a, __m##bits b, int n) \
      EMU_MAP(__m##bits, epu32, (i & 2 ? b : a).epu32[i / 4 * 4 + (n >> i % 4 * 2 & 3)]) \
  EMU __m##bits p##_permute_ps(__m##bits a, int n) { return p##_shuffle_ps(a, a, n); }
EMU_ARITHMETIC(_mm256, 256) EMU_ARITHMETIC(_mm512, 512)

// Conversions from member `from` of V to member `to` of R, over as many lanes as both have.

#define EMU_CONVERT(name, R, to, V, from, function) \
  EMU R name(V a, int = 0) { \
    R r = {}; \
    EMU_EACH(r.to) if (i < EMU_COUNT(a.from)) r.to[i] = function(a.from[i]); \
    return r; \
  }
#define EMU_RESIZE_LANES(p, W, V, narrow, wide) \
  EMU_CONVERT(p##_cvtepi##narrow##_epi##wide, W, epi##wide, V, epi##narrow, ) \
  EMU_CONVERT(p##_cvtepu##narrow##_epi##wide, W, epi##wide, V, epu##narrow, ) \
  EMU_CONVERT(p##_cvtepi##wide##_epi##narrow, V, epi##narrow, W, epi##wide, )
#define EMU_INTEGER_AND_FLOAT(p, I, n, V, s) \
  EMU_CONVERT(p##_cvtepi##n##_##s, V, s, I, epi##n, ) EMU_CONVERT(p##_cvtepu##n##_##s, V, s, I, epu##n, ) \
  EMU_CONVERT(p##_cvtt##s##_epi##n, I, epi##n, V, s, emu_truncate<int##n##_t>) \
  EMU_CONVERT(p##_cvtt##s##_epu##n, I, epu##n, V, s, emu_truncate<uint##n##_t>)
#define EMU_CONVERSIONS(p, bits, half) \
  EMU_RESIZE_LANES(p, __m##bits##i, __m##half##i, 8, 16) \
  EMU_RESIZE_LANES(p, __m##bits##i, __m##half##i, 16, 32) \
  EMU_RESIZE_LANES(p, __m##bits##i, __m##half##i, 32, 64) EMU_RESIZE_LANES(p, __m##bits##i, __m128i, 8, 32) \
  EMU_RESIZE_LANES(p, __m##bits##i, __m128i, 16, 64) EMU_RESIZE_LANES(p, __m##bits##i, __m128i, 8, 64) \
  EMU_INTEGER_AND_FLOAT(p, __m##bits##i, 32, __m##bits, ps) \
  EMU_INTEGER_AND_FLOAT(p, __m##half##i, 32, __m##bits##d, pd) \
  EMU_INTEGER_AND_FLOAT(p, __m##bits##i, 64, __m##half, ps) \
  EMU_INTEGER_AND_FLOAT(p, __m##bits##i, 64, __m##bits##d, pd) \
  EMU_CONVERT(p##_cvtps_pd, __m##bits##d, pd, __m##half, ps, ) \
  EMU_CONVERT(p##_cvtpd_ps, __m##half, ps, __m##bits##d, pd, ) \
  EMU_CONVERT(p##_cvtph_ps, __m##bits, ps, __m##half##i, epu16, _cvtsh_ss) \
  EMU_CONVERT(p##_cvtps_ph, __m##half##i, epu16, __m##bits, ps, emu_to_half)
EMU_CONVERSIONS(_mm256, 256, 128) EMU_CONVERSIONS(_mm512, 512, 256)
EMU_CONVERT(_mm_cvtps_ph, __m128i, epu16, __m128, ps, emu_to_half)

// AVX2: a mask is the sign of each lane, read through the integer member m.

#define EMU_AVX2_INTEGERS(s) \
  EMU __m256i _mm256_cmpeq_##s(__m256i a, __m256i b) EMU_MAP(__m256i, s, -(a.s[i] == b.s[i])) \
  EMU __m256i _mm256_cmpgt_##s(__m256i a, __m256i b) EMU_MAP(__m256i, s, -(a.s[i] > b.s[i]))
EMU_AVX2_INTEGERS(epi8) EMU_AVX2_INTEGERS(epi16) EMU_AVX2_INTEGERS(epi32) EMU_AVX2_INTEGERS(epi64)
#define EMU_AVX2_MASKS(V, s, m) \
  EMU V _mm256_blendv_##s(V a, V b, V k) EMU_MAP(V, m, k.m[i] < 0 ? b.m[i] : a.m[i]) \
  EMU int _mm256_movemask_##s(V k) EMU_MASK(k.m, k.m[i] < 0)
EMU_AVX2_MASKS(__m256, ps, epi32) EMU_AVX2_MASKS(__m256d, pd, epi64) EMU_AVX2_MASKS(__m256i, epi8, epi8)
#define EMU_AVX2_FLOATS(V, s, m) \
  EMU V _mm256_cmp_##s(V a, V b, int n) EMU_MAP(V, m, -int(emu_compare(a.s[i], b.s[i], n))) \
  EMU V _mm256_round_##s(V a, int n) EMU_MAP(V, s, emu_round(a.s[i], n))
EMU_AVX2_FLOATS(__m256, ps, epi32) EMU_AVX2_FLOATS(__m256d, pd, epi64)

#define EMU_AVX2_MEMORY(V, s, m, T) \
  EMU V _mm256_maskload_##s(const T* from, __m256i k) { \
    V r = {}; \
    EMU_EACH(r.s) if (k.m[i] < 0) __builtin_memcpy(&r.s[i], from + i, sizeof(T)); \
    return r; \
  } \
  EMU void _mm256_maskstore_##s(T* to, __m256i k, V a) { \
    EMU_EACH(a.s) if (k.m[i] < 0) __builtin_memcpy(to + i, &a.s[i], sizeof(T)); \
  }
EMU_AVX2_MEMORY(__m256, ps, epi32, float) EMU_AVX2_MEMORY(__m256d, pd, epi64, double)
EMU_AVX2_MEMORY(__m256i, epi32, epi32, int) EMU_AVX2_MEMORY(__m256i, epi64, epi64, long long)

// The body of a gather into r, through offsets of n bits.
#define EMU_GATHER(s, n, is_on) \
  { \
    EMU_EACH(r.s) if (is_on) \
        __builtin_memcpy(&r.s[i], (const char*)from + int64_t(at.epi##n[i]) * scale, sizeof r.s[i]); \
    return r; \
  }
#define EMU_AVX2_GATHER(V, s, m, I, n) \
  EMU V _mm256_mask_i##n##gather_##s(V r, const void* from, I at, V k, int scale) \
      EMU_GATHER(s, n, k.m[i] < 0) \
  EMU V _mm256_i##n##gather_##s(const void* from, I at, int scale) { V r; EMU_GATHER(s, n, true) }
EMU_AVX2_GATHER(__m256, ps, epi32, __m256i, 32) EMU_AVX2_GATHER(__m256i, epi32, epi32, __m256i, 32)
EMU_AVX2_GATHER(__m128, ps, epi32, __m256i, 64) EMU_AVX2_GATHER(__m128i, epi32, epi32, __m256i, 64)
EMU_AVX2_GATHER(__m256d, pd, epi64, __m128i, 32) EMU_AVX2_GATHER(__m256i, epi64, epi64, __m128i, 32)
EMU_AVX2_GATHER(__m256d, pd, epi64, __m256i, 64) EMU_AVX2_GATHER(__m256i, epi64, epi64, __m256i, 64)

EMU __m256i _mm256_mul_epu32(__m256i a, __m256i b)
    EMU_MAP(__m256i, epu64, uint64_t(a.epu32[2 * i]) * b.epu32[2 * i])
EMU __m256 _mm256_blend_ps(__m256 a, __m256 b, int k) EMU_MAP(__m256, epu32, (EMU_ON ? b : a).epu32[i])
EMU __m256 _mm256_permutevar8x32_ps(__m256 a, __m256i b) EMU_MAP(__m256, epu32, a.epu32[b.epu32[i] % 8])
EMU __m256i _mm256_permute4x64_epi64(__m256i a, int n) EMU_MAP(__m256i, epu64, a.epu64[n >> 2 * i & 3])
EMU __m256 _mm256_permute2f128_ps(__m256 a, __m256 b, int n)
    EMU_MAP(__m256, epu32, (n >> i / 4 * 4 & 2 ? b : a).epu32[(n >> i / 4 * 4 & 1) * 4 + i % 4])
EMU __m128i _mm256_extracti128_si256(__m256i a, int n) EMU_MAP(__m128i, epi64, a.epi64[n * 2 + i])
EMU __m128i _mm_srli_si128(__m128i a, int n) EMU_MAP(__m128i, epi8, i + n < 16 ? a.epi8[i + n] : 0)
EMU __m256i _mm256_inserti128_si256(__m256i a, __m128i b, int n)
    EMU_MAP(__m256i, epu64, i / 2 == n ? b.epu64[i % 2] : a.epu64[i])
EMU __m256i _mm256_packs_epi16(__m256i a, __m256i b) {
  __m256i r;
  EMU_EACH(r.epi8) {
    const int wide = (i & 8 ? b : a).epi16[i / 16 * 8 + i % 8];
    r.epi8[i] = int8_t(wide < -128 ? -128 : wide > 127 ? 127 : wide);
  }
  return r;
}

// AVX-512.

#define EMU_MASK_LOGIC(n) \
  static inline __mmask##n _kand_mask##n(__mmask##n a, __mmask##n b) { return a & b; } \
  static inline __mmask##n _kor_mask##n(__mmask##n a, __mmask##n b) { return a | b; } \
  static inline __mmask##n _kxor_mask##n(__mmask##n a, __mmask##n b) { return a ^ b; } \
  static inline __mmask##n _kshiftri_mask##n(__mmask##n a, int b) { return a >> b; }
EMU_MASK_LOGIC(8) EMU_MASK_LOGIC(16) EMU_MASK_LOGIC(32) EMU_MASK_LOGIC(64)
static inline __mmask16 _mm512_kunpackb(__mmask8 a, __mmask8 b) { return __mmask16(a << 8 | b); }
static inline __mmask32 _mm512_kunpackw(__mmask16 a, __mmask16 b) { return __mmask32(a) << 16 | b; }
static inline __mmask64 _mm512_kunpackd(__mmask32 a, __mmask32 b) { return __mmask64(a) << 32 | b; }

#define EMU_RELATION(name, s, op) \
  EMU uint64_t _mm512_cmp##name##_##s##_mask(__m512i a, __m512i b) EMU_MASK(a.s, a.s[i] op b.s[i])
#define EMU_ORDERS(s) EMU_RELATION(lt, s, <) EMU_RELATION(le, s, <=) EMU_RELATION(gt, s, >) \
    EMU_RELATION(ge, s, >=)
#define EMU_AVX512_INTEGERS(n) \
  EMU_RELATION(eq, epi##n, ==) EMU_RELATION(neq, epi##n, !=) EMU_ORDERS(epi##n) EMU_ORDERS(epu##n) \
  EMU __m512i _mm512_mask_blend_epi##n(uint64_t k, __m512i a, __m512i b) \
      EMU_MAP(__m512i, epi##n, (EMU_ON ? b : a).epi##n[i])
EMU_AVX512_INTEGERS(8) EMU_AVX512_INTEGERS(16) EMU_AVX512_INTEGERS(32) EMU_AVX512_INTEGERS(64)

#define EMU_AVX512_FLOATS(V, s, m) \
  EMU uint64_t _mm512_cmp_##s##_mask(V a, V b, int n) EMU_MASK(a.s, emu_compare(a.s[i], b.s[i], n)) \
  EMU V _mm512_mask_blend_##s(uint64_t k, V a, V b) EMU_MAP(V, m, (EMU_ON ? b : a).m[i]) \
  EMU V _mm512_mask_max_##s(V c, uint64_t k, V a, V b) \
      { return _mm512_mask_blend_##s(k, c, _mm512_max_##s(a, b)); } \
  EMU V _mm512_mask_min_##s(V c, uint64_t k, V a, V b) \
      { return _mm512_mask_blend_##s(k, c, _mm512_min_##s(a, b)); } \
  EMU V _mm512_mask_range_##s(V c, uint64_t k, V a, V b, int n) \
      EMU_MAP(V, s, EMU_ON ? emu_range(a.s[i], b.s[i], n) : c.s[i]) \
  EMU V _mm512_roundscale_##s(V a, int n) EMU_MAP(V, s, emu_round(a.s[i], n)) \
  EMU V _mm512_maskz_scalef_##s(uint64_t k, V a, V b) EMU_MAP(V, s, EMU_ON ? emu_scale(a.s[i], b.s[i]) : 0) \
  EMU V _mm512_getexp_##s(V a) EMU_MAP(V, s, __builtin_logb(a.s[i])) \
  EMU V _mm512_getmant_##s(V a, _MM_MANTISSA_NORM_ENUM, _MM_MANTISSA_SIGN_ENUM) \
      EMU_MAP(V, s, emu_mantissa(a.s[i]))
EMU_AVX512_FLOATS(__m512, ps, epu32) EMU_AVX512_FLOATS(__m512d, pd, epu64)

#define EMU_AVX512_INDEXED(V, s, I, n) \
  EMU V _mm512_mask_i##n##gather_##s(V r, uint64_t k, I at, const void* from, int scale) \
      EMU_GATHER(s, n, EMU_ON) \
  EMU V _mm512_i##n##gather_##s(I at, const void* from, int scale) { V r; EMU_GATHER(s, n, true) } \
  EMU void _mm512_mask_i##n##scatter_##s(void* to, uint64_t k, I at, V a, int scale) { \
    EMU_EACH(a.s) if (EMU_ON) \
        __builtin_memcpy((char*)to + int64_t(at.epi##n[i]) * scale, &a.s[i], sizeof a.s[i]); \
  }
EMU_AVX512_INDEXED(__m512, ps, __m512i, 32) EMU_AVX512_INDEXED(__m512i, epi32, __m512i, 32)
EMU_AVX512_INDEXED(__m256, ps, __m512i, 64) EMU_AVX512_INDEXED(__m256i, epi32, __m512i, 64)
EMU_AVX512_INDEXED(__m512d, pd, __m256i, 32) EMU_AVX512_INDEXED(__m512i, epi64, __m256i, 32)
EMU_AVX512_INDEXED(__m512d, pd, __m512i, 64) EMU_AVX512_INDEXED(__m512i, epi64, __m512i, 64)

#define EMU_AVX512_PERMUTES(V, s, u, n) \
  EMU V _mm512_permutexvar_##s(__m512i at, V a) EMU_MAP(V, u, a.u[at.u[i] % n]) \
  EMU V _mm512_permutex2var_##s(V a, __m512i at, V b) EMU_MAP(V, u, (at.u[i] & n ? b : a).u[at.u[i] % n])
EMU_AVX512_PERMUTES(__m512, ps, epu32, 16) EMU_AVX512_PERMUTES(__m512i, epi16, epu16, 32)
EMU __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int n)
    EMU_MAP(__m512, epu32, (i < 8 ? a : b).epu32[(n >> i / 4 * 2 & 3) * 4 + i % 4])
EMU __m512i _mm512_inserti32x4(__m512i a, __m128i b, int n)
    EMU_MAP(__m512i, epu64, i / 2 == n ? b.epu64[i % 2] : a.epu64[i])

// Matrix units.

typedef __m512i __m512bh;
static inline float emu_bf16(uint16_t half) {
  __m128 wide = {};
  wide.epu16[1] = half & 0x7f80 ? half : half & 0x8000;
  return wide.ps[0];
}
static inline float emu_dot(float sum, const uint16_t* a, const uint16_t* b) {
  return __builtin_fmaf(emu_bf16(a[0]), emu_bf16(b[0]), __builtin_fmaf(emu_bf16(a[1]), emu_bf16(b[1]), sum));
}
template <class T> static inline uint32_t emu_dot(uint32_t sum, const T* a, const int8_t* b) {
  return sum + (a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]);
}
EMU __m512 _mm512_dpbf16_ps(__m512 c, __m512bh a, __m512bh b)
    EMU_MAP(__m512, ps, emu_dot(c.ps[i], a.epu16 + 2 * i, b.epu16 + 2 * i))
EMU __m512i _mm512_dpbusd_epi32(__m512i c, __m512i a, __m512i b)
    EMU_MAP(__m512i, epu32, emu_dot(c.epu32[i], a.epu8 + 4 * i, b.epi8 + 4 * i))

// Tiles are always 64 bytes wide here. Shapes that do not match trap, as they do on the hardware.
[[maybe_unused]] static thread_local struct { int count; __m512i rows[16]; } emu_tiles[8];
#define EMU_ROWS(tile) for (int r = 0; r < emu_tiles[tile].count; ++r)
EMU void _tile_zero(int t) { EMU_ROWS(t) emu_tiles[t].rows[r] = {}; }
EMU void _tile_loadconfig(const void* shapes) {
  for (int t = 0; t < 8; ++t) emu_tiles[t] = {((const uint8_t*)shapes)[48 + t], {}};
}
EMU void _tile_release() { EMU_EACH(emu_tiles) emu_tiles[i].count = 0; }
EMU void _tile_loadd(int t, const void* from, int64_t stride) {
  EMU_ROWS(t) __builtin_memcpy(&emu_tiles[t].rows[r], (const char*)from + r * stride, 64);
}
EMU void _tile_stored(int t, void* to, int64_t stride) {
  EMU_ROWS(t) __builtin_memcpy((char*)to + r * stride, &emu_tiles[t].rows[r], 64);
}
#define EMU_TILE_DOT(name, Sum, s, n) \
  EMU void _tile_##name(int c, int a, int b) { \
    if (emu_tiles[c].count != emu_tiles[a].count || emu_tiles[b].count != 16) __builtin_trap(); \
    EMU_ROWS(c) for (int k = 0; k < 16; ++k) for (int j = 0; j < 16; ++j) { \
      Sum sum; \
      __builtin_memcpy(&sum, &emu_tiles[c].rows[r].epu32[j], 4); \
      sum = emu_dot(sum, emu_tiles[a].rows[r].s + n * k, emu_tiles[b].rows[k].s + n * j); \
      __builtin_memcpy(&emu_tiles[c].rows[r].epu32[j], &sum, 4); \
    } \
  }
EMU_TILE_DOT(dpbf16ps, float, epu16, 2) EMU_TILE_DOT(dpbssd, uint32_t, epi8, 4)

// GCC takes quadratic time to optimize a kernel full of register-sized temporaries, and gains nothing.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O0")
#endif

#endif
