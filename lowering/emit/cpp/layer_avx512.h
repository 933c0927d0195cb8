// What math.h needs from AVX-512: F holds floats, D holds doubles, and M says which lanes of an F.

using F = __m512;
using M = __mmask16;
TW_INLINE F splat(float c) { return _mm512_set1_ps(c); }
TW_INLINE F add(F a, F b) { return _mm512_add_ps(a, b); }
TW_INLINE F sub(F a, F b) { return _mm512_sub_ps(a, b); }
TW_INLINE F mul(F a, F b) { return _mm512_mul_ps(a, b); }
TW_INLINE F divide(F a, F b) { return _mm512_div_ps(a, b); }
TW_INLINE F mul_add(F a, F b, F c) { return _mm512_fmadd_ps(a, b, c); }
TW_INLINE F mul_sub(F a, F b, F c) { return _mm512_fmsub_ps(a, b, c); }
TW_INLINE F at_most(F x, float limit) { return _mm512_min_ps(splat(limit), x); }
TW_INLINE F at_least(F x, float limit) { return _mm512_max_ps(splat(limit), x); }
TW_INLINE F whole_part(F x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
TW_INLINE F bit_and(F a, F b) { return _mm512_and_ps(a, b); }
TW_INLINE F bit_xor(F a, F b) { return _mm512_xor_ps(a, b); }
TW_INLINE F magnitude(F x) { return _mm512_andnot_ps(splat(-0.0f), x); }
template <int n> TW_INLINE F shifted_left(F x) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), n));
}
template <int predicate> TW_INLINE M compare(F a, F b) { return _mm512_cmp_ps_mask(a, b, predicate); }
TW_INLINE F choose(M mask, F chosen, F other) { return _mm512_mask_blend_ps(mask, other, chosen); }
TW_INLINE F keep(M mask, F x) { return _mm512_maskz_mov_ps(mask, x); }
TW_INLINE uint64_t lanes_on(M mask) { return mask; }

// Limits an argument so that its exponent suits `scale`, which here takes anything below the range.
TW_INLINE F scalable(F x, float, float high) { return at_most(x, high); }

// x * 2^n. Lanes that must vanish are masked off, since an underflow costs a microcode assist.
TW_INLINE F scale(F x, F n, F) {
  return _mm512_maskz_scalef_ps(compare<_CMP_NLT_UQ>(n, splat(-150.0f)), x, n);
}

TW_INLINE F scale_from_head_start(F x, F n, F biased) { return scale(x, n, biased); }
TW_INLINE float head_start() { return 1.0f; }
TW_INLINE F not_far_below(F x, float) { return x; }

// x = m * 2^e with m in [0.75, 1.5). Where log(x) is not finite, e or m makes e + log(m) equal to it.
TW_INLINE F split_exponent(F x, F& e) {
  const F m = _mm512_getmant_ps(x, _MM_MANT_NORM_p75_1p5,
                                _MM_MANTISSA_SIGN_ENUM(_MM_MANT_SIGN_zero | _MM_MANT_SIGN_nan));
  e = sub(_mm512_getexp_ps(x), _mm512_getexp_ps(m));
  return m;
}

using D = __m512d;
TW_INLINE D splat_f64(double c) { return _mm512_set1_pd(c); }
TW_INLINE D add_f64(D a, D b) { return _mm512_add_pd(a, b); }
TW_INLINE D sub_f64(D a, D b) { return _mm512_sub_pd(a, b); }
TW_INLINE D mul_f64(D a, D b) { return _mm512_mul_pd(a, b); }
TW_INLINE D divide_f64(D a, D b) { return _mm512_div_pd(a, b); }
TW_INLINE D mul_add_f64(D a, D b, D c) { return _mm512_fmadd_pd(a, b, c); }
TW_INLINE D scalable_f64(D x, double, double high) { return _mm512_min_pd(splat_f64(high), x); }

TW_INLINE D scale_f64(D x, D n, D) {
  return _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(n, splat_f64(-1075.0), _CMP_NLT_UQ), x, n);
}

TW_INLINE D split_exponent_f64(D x, D& e) {
  constexpr auto signs = _MM_MANTISSA_SIGN_ENUM(_MM_MANT_SIGN_zero | _MM_MANT_SIGN_nan);
  const D m = _mm512_getmant_pd(x, _MM_MANT_NORM_p75_1p5, signs);
  e = sub_f64(_mm512_getexp_pd(x), _mm512_getexp_pd(m));
  return m;
}
