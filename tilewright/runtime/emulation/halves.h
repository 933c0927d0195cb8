// Conversions of one f16, for the headers beside this one.

static inline float emu_from_half(uint16_t half) {
  const int exponent = half >> 10 & 31, fraction = half & 1023;
  float size = __builtin_ldexpf(float(exponent ? 1024 + fraction : 2 * fraction), exponent - 25);
  if (exponent == 31) size = fraction ? __builtin_nanf("") : __builtin_inff();
  return half >> 15 ? -size : size;
}

static inline uint16_t emu_to_half(float a) {
  const int sign = __builtin_signbit(a) ? 0x8000 : 0;
  const float size = __builtin_fabsf(a);
  if (!(size < 65536)) return uint16_t(sign | (a != a ? 0x7e00 : 0x7c00));
  const int exponent = size < 0x1p-14f ? -14 : __builtin_ilogbf(size);
  return uint16_t(sign | ((exponent + 14) * 1024 + int(__builtin_nearbyintf(__builtin_ldexpf(size,
      10 - exponent)))));
}
