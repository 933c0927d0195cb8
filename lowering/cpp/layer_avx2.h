// What math.h needs from AVX2: F holds floats, and M says which lanes.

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
template <int n> TW_INLINE F shifted_left(F x) { return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), n)); }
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

// x = m * 2^e with m in [0.75, 1.5). Where log(x) is not finite, e equals it.
TW_INLINE F split_exponent(F x, F& e) {
  const M tiny = compare<_CMP_LT_OQ>(x, splat(0x1p-126f));
  const __m256i bits = _mm256_castps_si256(choose(tiny, mul(x, splat(0x1p23f)), x));
  const __m256i exponent = _mm256_srai_epi32(_mm256_sub_epi32(bits, _mm256_set1_epi32(0x3f400000)), 23);
  const F infinity = splat(__builtin_inff());
  // Subtracting infinity or a mask (a NaN) brings in the special cases.
  const F finite = sub(_mm256_cvtepi32_ps(exponent), keep(tiny, splat(23.0f)));
  const F poles = _mm256_or_ps(keep(compare<_CMP_EQ_OQ>(x, splat(0.0f)), infinity), compare<_CMP_NGE_UQ>(x, splat(0.0f)));
  e = add(sub(finite, poles), keep(compare<_CMP_EQ_OQ>(x, infinity), infinity));
  return _mm256_castsi256_ps(_mm256_sub_epi32(bits, _mm256_slli_epi32(exponent, 23)));
}
