// What math.h needs from AVX2: F holds floats, D holds doubles, and M says which lanes of an F.

using F = __m256;
using M = __m256;
TW_INLINE F splat(float c) { return _mm256_set1_ps(c); }
TW_INLINE F add(F a, F b) { return _mm256_add_ps(a, b); }
TW_INLINE F sub(F a, F b) { return _mm256_sub_ps(a, b); }
TW_INLINE F mul(F a, F b) { return _mm256_mul_ps(a, b); }
TW_INLINE F divide(F a, F b) { return _mm256_div_ps(a, b); }
TW_INLINE F mul_add(F a, F b, F c) { return _mm256_fmadd_ps(a, b, c); }
TW_INLINE F mul_sub(F a, F b, F c) { return _mm256_fmsub_ps(a, b, c); }
TW_INLINE F at_most(F x, float limit) { return _mm256_min_ps(splat(limit), x); }
TW_INLINE F at_least(F x, float limit) { return _mm256_max_ps(splat(limit), x); }
TW_INLINE F whole_part(F x) { return _mm256_round_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC); }
TW_INLINE F bit_and(F a, F b) { return _mm256_and_ps(a, b); }
TW_INLINE F bit_xor(F a, F b) { return _mm256_xor_ps(a, b); }
TW_INLINE F magnitude(F x) { return _mm256_andnot_ps(splat(-0.0f), x); }
template <int n> TW_INLINE F shifted_left(F x) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), n));
}
template <int predicate> TW_INLINE M compare(F a, F b) { return _mm256_cmp_ps(a, b, predicate); }
TW_INLINE F choose(M mask, F chosen, F other) { return _mm256_blendv_ps(other, chosen, mask); }
TW_INLINE F keep(M mask, F x) { return _mm256_and_ps(mask, x); }
TW_INLINE uint64_t lanes_on(M mask) { return uint64_t(_mm256_movemask_ps(mask)); }

// Limits an argument so that its exponent suits `scale`.
TW_INLINE F scalable(F x, float low, float high) { return at_least(at_most(x, high), low); }

// x * 2^n for |n| <= 250, as two factors so that overflow and denormals come out right. The low bits of
// `biased` hold n + 254. A product far below the denormals vanishes without a microcode assist.
TW_INLINE F scale(F x, F, F biased) {
  const __m256i sum = _mm256_castps_si256(biased);
  const __m256i first = _mm256_slli_epi32(_mm256_srli_epi32(sum, 1), 23);
  const __m256i second = _mm256_sub_epi32(_mm256_slli_epi32(sum, 23), first);
  return mul(mul(x, _mm256_castsi256_ps(first)), _mm256_castsi256_ps(second));
}

// For -151 <= n <= 103 one factor is enough, if x already has the factor `head_start()`. The low bits of
// `biased` hold n + 151.
TW_INLINE F scale_from_head_start(F x, F, F biased) { return mul(x, shifted_left<23>(biased)); }
TW_INLINE float head_start() { return 0x1p-24f; }
TW_INLINE F not_far_below(F x, float low) { return at_least(x, low); }

// x = m * 2^e with m in [0.75, 1.5). Where log(x) is not finite, e equals it.
TW_INLINE F split_exponent(F x, F& e) {
  const M tiny = compare<_CMP_LT_OQ>(x, splat(0x1p-126f));
  const __m256i bits = _mm256_castps_si256(choose(tiny, mul(x, splat(0x1p23f)), x));
  const __m256i exponent = _mm256_srai_epi32(_mm256_sub_epi32(bits, _mm256_set1_epi32(0x3f400000)), 23);
  const F infinity = splat(__builtin_inff());
  // Subtracting infinity or a mask (a NaN) brings in the special cases.
  const F finite = sub(_mm256_cvtepi32_ps(exponent), keep(tiny, splat(23.0f)));
  const F poles =
      _mm256_or_ps(keep(compare<_CMP_EQ_OQ>(x, splat(0.0f)), infinity), compare<_CMP_NGE_UQ>(x, splat(0.0f)));
  e = add(sub(finite, poles), keep(compare<_CMP_EQ_OQ>(x, infinity), infinity));
  return _mm256_castsi256_ps(_mm256_sub_epi32(bits, _mm256_slli_epi32(exponent, 23)));
}

using D = __m256d;
TW_INLINE D splat_f64(double c) { return _mm256_set1_pd(c); }
TW_INLINE D add_f64(D a, D b) { return _mm256_add_pd(a, b); }
TW_INLINE D sub_f64(D a, D b) { return _mm256_sub_pd(a, b); }
TW_INLINE D mul_f64(D a, D b) { return _mm256_mul_pd(a, b); }
TW_INLINE D divide_f64(D a, D b) { return _mm256_div_pd(a, b); }
TW_INLINE D mul_add_f64(D a, D b, D c) { return _mm256_fmadd_pd(a, b, c); }

TW_INLINE D scalable_f64(D x, double low, double high) {
  return _mm256_max_pd(splat_f64(low), _mm256_min_pd(splat_f64(high), x));
}

// The low bits of `biased` hold n + 2046.
TW_INLINE D scale_f64(D x, D, D biased) {
  const __m256i sum = _mm256_castpd_si256(biased);
  const __m256i first = _mm256_slli_epi64(_mm256_srli_epi64(sum, 1), 52);
  const __m256i second = _mm256_sub_epi64(_mm256_slli_epi64(sum, 52), first);
  return mul_f64(mul_f64(x, _mm256_castsi256_pd(first)), _mm256_castsi256_pd(second));
}

TW_INLINE D split_exponent_f64(D x, D& e) {
  const D zero = splat_f64(0.0), infinity = splat_f64(__builtin_inf()), two_to_52 = splat_f64(0x1p52);
  const D tiny = _mm256_cmp_pd(x, splat_f64(0x1p-1022), _CMP_LT_OQ);
  const __m256i bits = _mm256_castpd_si256(_mm256_blendv_pd(x, mul_f64(x, two_to_52), tiny));
  const __m256i biased = _mm256_srli_epi64(_mm256_add_epi64(bits, _mm256_set1_epi64x(1ll << 51)), 52);
  const D shifted = _mm256_or_pd(_mm256_castsi256_pd(biased), two_to_52);
  const D finite = sub_f64(sub_f64(shifted, splat_f64(0x1p52 + 1023)), _mm256_and_pd(tiny, splat_f64(52.0)));
  const D pole = _mm256_and_pd(_mm256_cmp_pd(x, zero, _CMP_EQ_OQ), infinity);
  e = sub_f64(finite, _mm256_or_pd(pole, _mm256_cmp_pd(x, zero, _CMP_NGE_UQ)));
  e = add_f64(e, _mm256_and_pd(_mm256_cmp_pd(x, infinity, _CMP_EQ_OQ), infinity));
  const __m256i exponent = _mm256_sub_epi64(biased, _mm256_set1_epi64x(1023));
  return _mm256_castsi256_pd(_mm256_sub_epi64(bits, _mm256_slli_epi64(exponent, 52)));
}
