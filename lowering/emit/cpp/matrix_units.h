// Matrix units need no compiler flag: they are asked for at run time, and a plain path stands beside them.
namespace tw {

enum class Unit { plain, dots, tiles };

// A step is 4 bytes of a row of `left`. It meets 4 bytes of `right` for each column.
template <class T, class Sum> struct Product {
  static constexpr int group = 4 / sizeof(T);
  const T* left;
  int64_t left_stride;
  const T* right;
  int64_t right_stride;
  Sum* target;
  int64_t target_stride, rows, steps;
  bool accumulates;

  void skip_rows(int64_t count) { left += count * left_stride, target += count * target_stride, rows -= count; }
};

static inline float widened(uint16_t half) {
  const uint32_t bits = uint32_t(half) << 16;
  float value;
  __builtin_memcpy(&value, &bits, 4);
  return value;
}
static inline uint32_t widened(int8_t byte) { return uint32_t(byte); }

template <int columns, class T, class Sum> static void plain_product(Product<T, Sum> p) {
  for (; p.rows > 0; p.skip_rows(1)) {
    decltype(widened(T())) sums[columns];
    for (int j = 0; j < columns; ++j) sums[j] = p.accumulates ? p.target[j] : 0;
    for (int64_t s = 0; s < p.steps; ++s)
      for (int k = 0; k < p.group; ++k)
        for (int j = 0; j < columns; ++j)
          sums[j] += widened(p.left[s * p.group + k]) * widened(p.right[s * p.right_stride + j * p.group + k]);
    for (int j = 0; j < columns; ++j) p.target[j] = Sum(sums[j]);
  }
}

}  // namespace tw
