// What math.h needs from NEON, as in layer_avx2.h, and the accesses that have no instruction.

using F = float32x4_t;
using M = uint32x4_t;
TW_INLINE F splat(float c) { return vdupq_n_f32(c); }
TW_INLINE F add(F a, F b) { return vaddq_f32(a, b); }
TW_INLINE F sub(F a, F b) { return vsubq_f32(a, b); }
TW_INLINE F mul(F a, F b) { return vmulq_f32(a, b); }
TW_INLINE F divide(F a, F b) { return vdivq_f32(a, b); }
TW_INLINE F mul_add(F a, F b, F c) { return vfmaq_f32(c, a, b); }
TW_INLINE F mul_sub(F a, F b, F c) { return vfmaq_f32(vnegq_f32(c), a, b); }
TW_INLINE F at_most(F x, float limit) { return vminq_f32(splat(limit), x); }
TW_INLINE F at_least(F x, float limit) { return vmaxq_f32(splat(limit), x); }
TW_INLINE F whole_part(F x) { return vrndq_f32(x); }
TW_INLINE F bit_and(F a, F b) { return F(vandq_u32(M(a), M(b))); }
TW_INLINE F bit_xor(F a, F b) { return F(veorq_u32(M(a), M(b))); }
TW_INLINE F magnitude(F x) { return vabsq_f32(x); }
template <int n> TW_INLINE F shifted_left(F x) { return F(vshlq_n_u32(M(x), n)); }
TW_INLINE M is_less(F a, F b) { return vcltq_f32(a, b); }
TW_INLINE M is_equal(F a, F b) { return vceqq_f32(a, b); }
TW_INLINE M is_unequal(F a, F b) { return veorq_u32(is_equal(a, b), vdupq_n_u32(~0u)); }
TW_INLINE M is_less_or_greater(F a, F b) { return vorrq_u32(is_less(a, b), is_less(b, a)); }
TW_INLINE F choose(M mask, F chosen, F other) { return vbslq_f32(mask, chosen, other); }
TW_INLINE F keep(M mask, F x) { return F(vandq_u32(mask, M(x))); }
TW_INLINE uint64_t lanes_on(M mask) { return vaddvq_u32(vandq_u32(mask, M{1, 2, 4, 8})); }

TW_INLINE F scalable(F x, float low, float high) { return at_least(at_most(x, high), low); }

TW_INLINE F scale(F x, F, F biased) {
  const M first = vshlq_n_u32(vshrq_n_u32(M(biased), 1), 23);
  return mul(mul(x, F(first)), F(vsubq_u32(vshlq_n_u32(M(biased), 23), first)));
}

TW_INLINE F scale_from_head_start(F x, F, F biased) { return mul(x, shifted_left<23>(biased)); }
TW_INLINE float head_start() { return 0x1p-24f; }
TW_INLINE F not_far_below(F x, float low) { return at_least(x, low); }

TW_INLINE F split_exponent(F x, F& e) {
  const F zero = splat(0.0f), infinity = splat(__builtin_inff());
  const M tiny = is_less(x, splat(0x1p-126f)), bits = M(choose(tiny, mul(x, splat(0x1p23f)), x));
  const int32x4_t exponent = vshrq_n_s32(int32x4_t(vsubq_u32(bits, vdupq_n_u32(0x3f400000))), 23);
  e = sub(vcvtq_f32_s32(exponent), keep(tiny, splat(23.0f)));
  e = choose(is_less(zero, x), e, choose(is_equal(x, zero), vnegq_f32(infinity), splat(__builtin_nanf(""))));
  e = choose(is_equal(x, infinity), infinity, e);
  return F(vsubq_u32(bits, vshlq_n_u32(M(exponent), 23)));
}

using D = float64x2_t;
using W = uint64x2_t;
TW_INLINE D splat_f64(double c) { return vdupq_n_f64(c); }
TW_INLINE D add_f64(D a, D b) { return vaddq_f64(a, b); }
TW_INLINE D sub_f64(D a, D b) { return vsubq_f64(a, b); }
TW_INLINE D mul_f64(D a, D b) { return vmulq_f64(a, b); }
TW_INLINE D divide_f64(D a, D b) { return vdivq_f64(a, b); }
TW_INLINE D mul_add_f64(D a, D b, D c) { return vfmaq_f64(c, a, b); }

TW_INLINE D scalable_f64(D x, double low, double high) {
  return vmaxq_f64(splat_f64(low), vminq_f64(splat_f64(high), x));
}

TW_INLINE D scale_f64(D x, D, D biased) {
  const W first = vshlq_n_u64(vshrq_n_u64(W(biased), 1), 52);
  return mul_f64(mul_f64(x, D(first)), D(vsubq_u64(vshlq_n_u64(W(biased), 52), first)));
}

TW_INLINE D split_exponent_f64(D x, D& e) {
  const D zero = splat_f64(0.0), infinity = splat_f64(__builtin_inf());
  const W tiny = vcltq_f64(x, splat_f64(0x1p-1022)), bits = W(vbslq_f64(tiny, mul_f64(x, splat_f64(0x1p52)), x));
  const int64x2_t exponent = vshrq_n_s64(int64x2_t(vsubq_u64(bits, W(splat_f64(0.75)))), 52);
  const D pole = vbslq_f64(vceqq_f64(x, zero), vnegq_f64(infinity), splat_f64(__builtin_nan("")));
  e = sub_f64(vcvtq_f64_s64(exponent), vbslq_f64(tiny, splat_f64(52.0), zero));
  e = vbslq_f64(vceqq_f64(x, infinity), infinity, vbslq_f64(vcltq_f64(zero, x), e, pole));
  return D(vsubq_u64(bits, vshlq_n_u64(W(exponent), 52)));
}

template <class V, int bytes> TW_INLINE V load_bytes(const void* source) {
  uint64_t low = 0;
  __builtin_memcpy(&low, source, bytes);
  return V(uint64x2_t{low, 0});
}

template <class V, class T, class Mask> TW_INLINE V load_where(const T* source, Mask mask) {
  constexpr int lanes = sizeof mask / sizeof mask[0];
  V vector = {};
  if (vminvq_u8(uint8x16_t(mask)))
    __builtin_memcpy(&vector, source, lanes * sizeof(T));
  else
    for (int i = 0; i < lanes; ++i)
      if (mask[i]) vector[i] = source[i];
  return vector;
}

template <class T, class Mask, class V> TW_INLINE void store_where(T* target, Mask mask, V vector) {
  constexpr int lanes = sizeof mask / sizeof mask[0];
  if (vminvq_u8(uint8x16_t(mask))) return store_low<lanes * sizeof(T)>(target, vector);
  for (int i = 0; i < lanes; ++i)
    if (mask[i]) target[i] = T(vector[i]);
}

// The first `count` lanes, in pieces of falling size.
template <int lanes, class T> TW_INLINE void store_first(T* target, int64_t count, uint8x16_t part) {
  if (count >= lanes) return store_low<lanes * sizeof(T)>(target, part);
  const int bytes = count > 0 ? int(count) * sizeof(T) : 0;
  char* next = (char*)target;
  if (bytes & 8) store_low<8>(next, part), part = vextq_u8(part, part, 8), next += 8;
  if (bytes & 4) store_low<4>(next, part), part = vextq_u8(part, part, 4), next += 4;
  if (bytes & 2) store_low<2>(next, part), part = vextq_u8(part, part, 2), next += 2;
  if (bytes & 1) store_low<1>(next, part);
}

template <class V, class T, class Mask, class Offsets>
TW_INLINE V gather_where(const T* source, Mask mask, Offsets offsets) {
  V vector = {};
#pragma GCC unroll 16
  for (unsigned i = 0; i < sizeof mask / sizeof mask[0]; ++i)
    if (mask[i]) vector[i] = source[offsets[i]];
  return vector;
}

template <class T, class Mask, class Offsets, class V>
TW_INLINE void scatter_where(T* target, Mask mask, Offsets offsets, V vector) {
#pragma GCC unroll 16
  for (unsigned i = 0; i < sizeof mask / sizeof mask[0]; ++i)
    if (mask[i]) target[offsets[i]] = T(vector[i]);
}
