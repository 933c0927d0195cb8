// The AArch64 intrinsics that Tilewright emits, lane by lane, for hosts that lack them.
// One macro defines a family for several lane types, so a few names here are not real intrinsics.

#ifndef TILEWRIGHT_EMULATED_ARM_NEON_H
#define TILEWRIGHT_EMULATED_ARM_NEON_H

#include <stdint.h>

#include "halves.h"

typedef float float32_t;
typedef double float64_t;
typedef uint16_t float16x4_t __attribute__((vector_size(8)));
typedef uint16_t bfloat16x8_t __attribute__((vector_size(16)));

#define EMU [[gnu::noinline, maybe_unused]] static inline
// A function body that sets lane i of the result.
#define EMU_MAP(R, ...) { R r; for (int i = 0; i < int(sizeof r / sizeof r[0]); ++i) r[i] = (__VA_ARGS__); return r; }
#define EMU_TEST(name, V, U, relation) EMU U name(V a, V b) EMU_MAP(U, a[i] relation b[i] ? -1 : 0)

// T is a lane, V a register of n of them, H half a register, and U the unsigned register of that shape.
#define EMU_ANY(s, T, V, H, U, n) \
  typedef T V __attribute__((vector_size(16))); \
  typedef T H __attribute__((vector_size(8))); \
  EMU V vdupq_n_##s(T x) EMU_MAP(V, x) \
  EMU V vld1q_##s(const T* p) { V r; __builtin_memcpy(&r, p, 16); return r; } \
  EMU void vst1q_##s(T* p, V a) { __builtin_memcpy(p, &a, 16); } \
  EMU T vgetq_lane_##s(V a, int lane) { return a[lane]; } \
  EMU H vget_low_##s(V a) EMU_MAP(H, a[i]) \
  EMU V vcombine_##s(H a, H b) EMU_MAP(V, i < n / 2 ? a[i] : b[i - n / 2]) \
  EMU V vextq_##s(V a, V b, int k) EMU_MAP(V, (i + k < n ? a : b)[(i + k) % n]) \
  EMU V vzip1q_##s(V a, V b) EMU_MAP(V, (i % 2 ? b : a)[i / 2]) \
  EMU V vzip2q_##s(V a, V b) EMU_MAP(V, (i % 2 ? b : a)[(n + i) / 2]) \
  EMU V vuzp1q_##s(V a, V b) EMU_MAP(V, (i < n / 2 ? a : b)[2 * i % n]) \
  EMU V vuzp2q_##s(V a, V b) EMU_MAP(V, (i < n / 2 ? a : b)[2 * i % n + 1]) \
  EMU V vbslq_##s(U mask, V a, V b) { return V((mask & U(a)) | (~mask & U(b))); } \
  EMU V vaddq_##s(V a, V b) { return a + b; } \
  EMU V vsubq_##s(V a, V b) { return a - b; } \
  EMU V vmulq_##s(V a, V b) { return a * b; } \
  EMU V vnegq_##s(V a) { return -a; } \
  EMU_TEST(vceqq_##s, V, U, ==) EMU_TEST(vcltq_##s, V, U, <) EMU_TEST(vcleq_##s, V, U, <=) \
  EMU_TEST(vcgtq_##s, V, U, >) EMU_TEST(vcgeq_##s, V, U, >=)

// A negative amount shifts to the right.
template <class T> static inline T emu_shift(T a, int8_t amount) {
  const int bits = 8 * sizeof(T);
  if (amount >= 0) return amount < bits ? T(uint64_t(a) << amount) : 0;
  return -amount < bits ? T(a >> -amount) : T(a >> (bits - 1) >> 1);
}

#define EMU_INTEGER(s, V, S) \
  EMU V vmaxq_##s(V a, V b) EMU_MAP(V, a[i] > b[i] ? a[i] : b[i]) \
  EMU V vminq_##s(V a, V b) EMU_MAP(V, a[i] < b[i] ? a[i] : b[i]) \
  EMU V vshlq_##s(V a, S b) EMU_MAP(V, emu_shift(a[i], int8_t(b[i]))) \
  EMU V vshlq_n_##s(V a, int k) EMU_MAP(V, emu_shift(a[i], k)) \
  EMU V vshrq_n_##s(V a, int k) EMU_MAP(V, emu_shift(a[i], -k))

#define EMU_INTEGERS(bits, n, half) \
  EMU_ANY(u##bits, uint##bits##_t, uint##bits##x##n##_t, uint##bits##x##half##_t, uint##bits##x##n##_t, n) \
  EMU_ANY(s##bits, int##bits##_t, int##bits##x##n##_t, int##bits##x##half##_t, uint##bits##x##n##_t, n) \
  EMU_BOTH(u##bits, s##bits, uint##bits##x##n##_t, int##bits##x##n##_t)
#define EMU_BOTH(u, s, U, S) \
  EMU_INTEGER(u, U, S) EMU_INTEGER(s, S, S) \
  EMU U vandq_##u(U a, U b) { return a & b; } \
  EMU U vorrq_##u(U a, U b) { return a | b; } \
  EMU U veorq_##u(U a, U b) { return a ^ b; } \
  EMU S vabsq_##s(S a) EMU_MAP(S, a[i] < 0 ? 0 - uint64_t(a[i]) : a[i])
EMU_INTEGERS(8, 16, 8) EMU_INTEGERS(16, 8, 4) EMU_INTEGERS(32, 4, 2) EMU_INTEGERS(64, 2, 1)

template <class T> static inline T emu_max(T a, T b) {
  return a > b ? a : a < b ? b : a != b ? a + b : __builtin_signbit(a) ? b : a;
}

// f is the suffix of the C library's functions. A conversion to integers saturates.
#define EMU_FLOAT(s, f, T, V, H, U, n, to_integers, from_integers, S, most) \
  EMU_ANY(s, T, V, H, U, n) \
  EMU V vdivq_##s(V a, V b) { return a / b; } \
  EMU V vfmaq_##s(V c, V a, V b) EMU_MAP(V, __builtin_fma##f(a[i], b[i], c[i])) \
  EMU V vsqrtq_##s(V a) EMU_MAP(V, __builtin_sqrt##f(a[i])) \
  EMU V vabsq_##s(V a) EMU_MAP(V, __builtin_fabs##f(a[i])) \
  EMU V vrndq_##s(V a) EMU_MAP(V, __builtin_trunc##f(a[i])) \
  EMU V vrndmq_##s(V a) EMU_MAP(V, __builtin_floor##f(a[i])) \
  EMU V vrndpq_##s(V a) EMU_MAP(V, __builtin_ceil##f(a[i])) \
  EMU V vrndnq_##s(V a) EMU_MAP(V, __builtin_nearbyint##f(a[i])) \
  EMU V vmaxq_##s(V a, V b) EMU_MAP(V, emu_max(a[i], b[i])) \
  EMU V vminq_##s(V a, V b) EMU_MAP(V, -emu_max(-a[i], -b[i])) \
  EMU V vmaxnmq_##s(V a, V b) { return vmaxq_##s(vbslq_##s(U(a == a), a, b), vbslq_##s(U(b == b), b, a)); } \
  EMU V vminnmq_##s(V a, V b) { return -vmaxnmq_##s(-a, -b); } \
  EMU V from_integers(S a) EMU_MAP(V, T(a[i])) \
  EMU S to_integers(V a) \
    EMU_MAP(S, a[i] >= T(most) ? most : a[i] >= -T(most) ? decltype(most)(a[i]) : a[i] < 0 ? -most - 1 : 0)
EMU_FLOAT(f32, f, float, float32x4_t, float32x2_t, uint32x4_t, 4, vcvtq_s32_f32, vcvtq_f32_s32, int32x4_t, INT32_MAX)
EMU_FLOAT(f64, , double, float64x2_t, float64x1_t, uint64x2_t, 2, vcvtq_s64_f64, vcvtq_f64_s64, int64x2_t, INT64_MAX)

#define EMU_CONVERT(name, R, V) EMU R name(V a) EMU_MAP(R, a[i])
EMU_CONVERT(vmovl_u8, uint16x8_t, uint8x8_t) EMU_CONVERT(vmovl_s8, int16x8_t, int8x8_t)
EMU_CONVERT(vmovl_u16, uint32x4_t, uint16x4_t) EMU_CONVERT(vmovl_s16, int32x4_t, int16x4_t)
EMU_CONVERT(vmovl_u32, uint64x2_t, uint32x2_t) EMU_CONVERT(vmovl_s32, int64x2_t, int32x2_t)
EMU_CONVERT(vcvt_f64_f32, float64x2_t, float32x2_t) EMU_CONVERT(vcvt_f32_f64, float32x2_t, float64x2_t)

EMU float32x4_t vcvt_f32_f16(float16x4_t a) EMU_MAP(float32x4_t, emu_from_half(a[i]))
EMU float16x4_t vcvt_f16_f32(float32x4_t a) EMU_MAP(float16x4_t, emu_to_half(a[i]))

struct uint8x16x2_t {
  uint8x16_t val[2];
};
EMU uint8x16_t vqtbl1q_u8(uint8x16_t a, uint8x16_t at) EMU_MAP(uint8x16_t, at[i] < 16 ? a[at[i]] : 0)
EMU uint8x16_t vqtbl2q_u8(uint8x16x2_t a, uint8x16_t at)
  EMU_MAP(uint8x16_t, at[i] < 32 ? a.val[at[i] / 16][at[i] % 16] : 0)

EMU uint32_t vaddvq_u32(uint32x4_t a) { return a[0] + a[1] + a[2] + a[3]; }
EMU uint8_t vmaxvq_u8(uint8x16_t a) {
  for (int k = 8; k; k /= 2) a = vmaxq_u8(a, vextq_u8(a, a, k));
  return a[0];
}
EMU uint8_t vminvq_u8(uint8x16_t a) { return ~vmaxvq_u8(~a); }

EMU int32x4_t vdotq_s32(int32x4_t sums, int8x16_t a, int8x16_t b) {
  for (int i = 0; i < 16; ++i) sums[i / 4] = uint32_t(sums[i / 4]) + a[i] * b[i];
  return sums;
}

// The hardware also flushes subnormal numbers, and rounds to odd.
EMU float32x4_t vbfdotq_f32(float32x4_t sums, bfloat16x8_t a, bfloat16x8_t b) {
  const uint32x4_t x = uint32x4_t(a), y = uint32x4_t(b);
  return sums + (float32x4_t(x << 16) * float32x4_t(y << 16) + float32x4_t(x >> 16 << 16) * float32x4_t(y >> 16 << 16));
}

#endif
