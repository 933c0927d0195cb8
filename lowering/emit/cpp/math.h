// Math for every ISA, over layer_*.h. Each function is within 4 ulp for all arguments.
// The polynomials are near-minimax fits over the ranges that the arguments are reduced to.

// c0 + c1 x + c2 x^2 + ...
template <class... Floats> TW_INLINE F horner(F x, float c0, Floats... higher) {
  if constexpr (sizeof...(higher) == 0)
    return splat(c0);
  else
    return mul_add(horner(x, higher...), x, splat(c0));
}

TW_INLINE F sign_of(F x) { return bit_and(x, splat(-0.0f)); }

// The integer n nearest to x * factor. The low bits of `biased` hold n + bias.
TW_INLINE F nearest(F x, float factor, float bias, F& biased) {
  biased = mul_add(x, splat(factor), splat(0x1.8p23f + bias));
  return sub(biased, splat(0x1.8p23f + bias));
}

// x - n ln 2
TW_INLINE F minus_ln2_times(F n, F x) {
  return mul_add(n, splat(1.9046542e-09f), mul_add(n, splat(-0.6931472f), x));
}

// k e^r for |r| <= ln(2) / 2 and a power of two k.
TW_INLINE F exp_near_zero(F r, float k = 1.0f) {
  return horner(r, k, k * 0.9999997f, k * 0.4999915f, k * 0.16667648f, k * 0.041897874f, k * 0.008289736f);
}

// For |r| <= ln(2) / 2.
TW_INLINE F expm1_near_zero(F r) {
  return mul_add(mul(r, r), horner(r, 0.49999997f, 0.16666546f, 0.041667435f, 0.00836626f, 0.0013870667f), r);
}

TW_INLINE F exp(F x) {
  F biased;
  x = scalable(x, -128.0f, 89.0f);
  const F n = nearest(x, 1.442695f, 254.0f, biased);
  return scale(exp_near_zero(minus_ln2_times(n, x)), n, biased);
}

TW_INLINE F exp_below_70(F x) {
  F biased;
  x = not_far_below(x, -104.7f);
  const F n = nearest(x, 1.442695f, 151.0f, biased);
  return scale_from_head_start(exp_near_zero(minus_ln2_times(n, x), head_start()), n, biased);
}

TW_INLINE F exp2(F x) {
  F biased;
  x = scalable(x, -185.0f, 129.0f);
  const F n = nearest(x, 1.0f, 254.0f, biased);
  return scale(horner(sub(x, n), 1.0f, 0.693147f, 0.24022247f, 0.05550711f, 0.009671291f, 0.0013269521f), n,
               biased);
}

// e^x / (1 + e^x) keeps denormal results, which 1 / (1 + e^-x) loses.
TW_INLINE F sigmoid(F x) {
  const F e = exp_below_70(at_most(x, 20.0f));
  return divide(e, add(e, splat(1.0f)));
}

// For |x| <= 20, where ln 2 needs no second word.
TW_INLINE F expm1_in_range(F x) {
  F biased;
  const F n = nearest(x, 1.442695f, 127.0f, biased), power = shifted_left<23>(biased);
  return mul_add(expm1_near_zero(mul_add(n, splat(-0.6931472f), x)), power, sub(power, splat(1.0f)));
}

// Works with half of 2^n, which is finite for every finite result.
TW_INLINE F expm1(F x) {
  F biased;
  const F limited = at_least(at_most(x, 89.0f), -20.0f);
  const F n = nearest(limited, 1.442695f, 126.0f, biased), power = shifted_left<23>(biased);
  const F half = mul_add(expm1_near_zero(minus_ln2_times(n, limited)), power, sub(power, splat(0.5f)));
  return choose(is_less(magnitude(x), splat(0x1p-25f)), x, add(half, half));
}

TW_INLINE F tanh(F x) {
  const F size = at_most(magnitude(x), 10.0f), grown = expm1_in_range(add(size, size));
  return bit_xor(divide(grown, add(grown, splat(2.0f))), sign_of(x));
}

// -log(erfc(t)) / t is smooth, and expm1 keeps small results accurate, so one formula covers every t.
TW_INLINE F erf(F x) {
  const F t = at_most(magnitude(x), 3.93f);
  const F slope = horner(t, -0.12837921f, -0.63661623f, -0.102817394f, 0.019333586f, -0.0002271356f,
                         -0.0012327632f, 0.00037298608f, -3.9426508e-05f);
  return bit_xor(magnitude(expm1_in_range(mul_sub(t, slope, t))), sign_of(x));
}

// log(x) = e ln 2 + the result.
TW_INLINE F log_of_mantissa(F x, F& e) {
  const F f = sub(split_exponent(x, e), splat(1.0f));
  const F tail = horner(f, -0.5000006f, 0.3333355f, -0.24993496f, 0.19977115f, -0.16822085f, 0.14982882f,
                        -0.120696135f, 0.054170117f);
  return mul_add(mul(f, f), tail, f);
}

TW_INLINE F log(F x) {
  F e;
  const F rest = log_of_mantissa(x, e);
  return mul_add(e, splat(0.6931472f), rest);
}

TW_INLINE F log2(F x) {
  F e;
  const F rest = log_of_mantissa(x, e);
  return mul_add(rest, splat(1.442695f), e);
}

// Both words of log10(2) are positive, so that an infinite e stays infinite.
TW_INLINE F log10(F x) {
  F e;
  const F rest = log_of_mantissa(x, e);
  return mul_add(e, splat(0.30102997f), mul_add(rest, splat(0.4342945f), mul(e, splat(1.5481334e-08f))));
}

// The correction makes up for the rounding of 1 + x.
TW_INLINE F log1p(F x) {
  const F sum = add(x, splat(1.0f)), lost = sub(x, sub(sum, splat(1.0f)));
  const F correction = keep(is_less_or_greater(lost, splat(0.0f)), divide(lost, sum));
  return choose(is_equal(x, splat(0.0f)), x, add(log(sum), correction));
}

// sin(t - n pi), where that angle is within a quarter turn of zero.
TW_INLINE F sin_past_half_turns(F t, F n) {
  const F r =
      mul_add(n, splat(3.430249e-15f), mul_add(n, splat(8.742278e-08f), mul_add(n, splat(-3.1415927f), t)));
  const F square = mul(r, r);
  return mul_add(mul(square, r), horner(square, -0.16666658f, 0.00833303f, -0.0001980685f, 2.599517e-06f), r);
}

// Three words of pi do not suffice for huge angles: those lanes go to libm.
static inline F redo_lanes(F result, F x, uint64_t active, float (*function)(float)) {
  float lanes[sizeof(F) / sizeof(float)];
  __builtin_memcpy(lanes, &result, sizeof(F));
  for (; active; active &= active - 1)
    lanes[__builtin_ctzll(active)] = function(lane<float>(x, __builtin_ctzll(active)));
  return from_lanes<F>(lanes);
}

TW_INLINE F sin(F x) {
  F biased;
  const F t = magnitude(x), n = nearest(t, 0.31830987f, 0.0f, biased);
  const F result = bit_xor(sin_past_half_turns(t, n), bit_xor(shifted_left<31>(biased), sign_of(x)));
  const uint64_t huge = lanes_on(is_less(splat(0x1p17f), t));
  if (__builtin_expect(huge == 0, 1)) return result;
  return redo_lanes(result, x, huge, [](float angle) { return __builtin_sinf(angle); });
}

TW_INLINE F cos(F x) {
  F biased;
  const F t = magnitude(x), turns = mul_add(t, splat(0.31830987f), splat(0.5f));
  const F n = sub(nearest(turns, 1.0f, 0.0f, biased), splat(0.5f));
  const F result = bit_xor(sin_past_half_turns(t, n), shifted_left<31>(biased));
  const uint64_t huge = lanes_on(is_less(splat(0x1p17f), t));
  if (__builtin_expect(huge == 0, 1)) return result;
  return redo_lanes(result, x, huge, [](float angle) { return __builtin_cosf(angle); });
}

// log(x) as the result plus `low`, good to 32 bits. With s = 2 (m - 1) / (m + 1),
// log(m) = s + s^3 / 12 + s^5 / 80 + ..., and fused multiply-adds recover what the first two terms round off.
TW_INLINE F log_in_two_words(F x, F& low) {
  F e;
  const F f = sub(split_exponent(x, e), splat(1.0f)), twelfth = splat(0.083333336f);
  const F inverse = divide(splat(1.0f), mul_add(f, splat(0.5f), splat(1.0f))), s = mul(f, inverse);
  const F s_low = mul(mul_add(mul(f, splat(-0.5f)), s, sub(f, s)), inverse);
  const F square = mul(s, s), cube = mul(square, s);
  const F cube_low = mul_add(mul_sub(s, s, square), s, mul_sub(square, s, cube));
  const F head = mul_add(cube, twelfth, s);
  F tail = mul_add(cube_low, twelfth, mul_add(cube, twelfth, sub(s, head)));
  tail = mul_add(s_low, horner(square, 1.0f, 0.25f), tail);
  tail = mul_add(cube, horner(square, -2.483527e-09f, 0.012500124f, 0.0022285294f, 0.00046642055f), tail);
  const F whole = mul(e, splat(0x1.62e4p-1f)), sum = add(whole, head);
  tail = mul_add(e, splat(1.4286068e-06f), add(tail, add(sub(whole, sum), head)));
  tail = keep(is_equal(tail, tail), tail);
  const F high = add(sum, tail);
  low = add(sub(sum, high), tail);
  return high;
}

TW_INLINE F powf(F x, F y) {
  F low, biased;
  const F one = splat(1.0f), zero = splat(0.0f), infinity = splat(__builtin_inff()), size = magnitude(x);
  const F high = log_in_two_words(size, low), product = mul(y, high);
  const F rest = keep(is_less(magnitude(product), splat(89.0f * 1.25f)),
                      mul_add(y, low, mul_sub(y, high, product)));
  const F limited = scalable(product, -128.0f, 89.0f), n = nearest(limited, 1.442695f, 254.0f, biased);
  F result = scale(add(expm1_near_zero(add(minus_ln2_times(n, limited), rest)), one), n, biased);
  result = choose(is_equal(size, one), one, result);
  // A negative base needs a whole exponent, unless it is infinite. An odd one keeps the sign.
  const M fractional = is_unequal(whole_part(y), y);
  const F halved = mul(keep(is_equal(whole_part(y), y), y), splat(0.5f));
  result = bit_xor(result, keep(is_less_or_greater(whole_part(halved), halved), sign_of(x)));
  const F suspect = keep(fractional, keep(is_less(size, infinity), x));
  result = choose(is_less(suspect, zero), splat(__builtin_nanf("")), result);
  return choose(is_equal(y, zero), one, result);
}

template <class... Doubles> TW_INLINE D horner_f64(D x, double c0, Doubles... higher) {
  if constexpr (sizeof...(higher) == 0)
    return splat_f64(c0);
  else
    return mul_add_f64(horner_f64(x, higher...), x, splat_f64(c0));
}

TW_INLINE D exp_in_range_f64(D x) {
  const D shift = splat_f64(0x1.8p52 + 2046), biased = mul_add_f64(x, splat_f64(1.4426950408889634), shift);
  const D n = sub_f64(biased, shift), rough = mul_add_f64(n, splat_f64(-0.6931471805599453), x);
  const D r = mul_add_f64(n, splat_f64(-2.3190468138462996e-17), rough);
  const D p =
      horner_f64(r, 1.0, 1.0, 0.5000000000000001, 0.16666666666666669, 0.04166666666662404,
                 0.008333333333330055, 0.0013888888917258759, 0.00019841269863088255, 2.4801521225986432e-05,
                 2.7557268406190795e-06, 2.7620121717381933e-07, 2.51004110820149e-08);
  return scale_f64(p, n, biased);
}

TW_INLINE D exp_f64(D x) { return exp_in_range_f64(scalable_f64(x, -800.0, 710.0)); }

TW_INLINE D sigmoid_f64(D x) {
  const D e = exp_in_range_f64(scalable_f64(x, -800.0, 40.0));
  return divide_f64(e, add_f64(e, splat_f64(1.0)));
}

// The series of `log_in_two_words`.
TW_INLINE D log_f64(D x) {
  D e;
  const D one = splat_f64(1.0), f = sub_f64(split_exponent_f64(x, e), one);
  const D s = divide_f64(f, mul_add_f64(f, splat_f64(0.5), one)), square = mul_f64(s, s);
  const D tail = horner_f64(square, 0.08333333333333333, 0.012500000000002448, 0.002232142856822145,
                            0.0004340277937584577, 8.877801879020208e-05, 1.8785208670515272e-05,
                            4.031432374271634e-06, 1.0379996595585962e-06);
  return mul_add_f64(e, splat_f64(0.6931471805599453), mul_add_f64(mul_f64(square, s), tail, s));
}
