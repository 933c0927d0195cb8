// Helpers for memory, threads, f16 and lanes.

template <class To, class From> static inline To bit_cast(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// The address may lie outside the buffer, so it is computed as an integer.
template <int level, class T> static inline void prefetch(const T* base, int64_t offset) {
  __builtin_prefetch((const void*)(uintptr_t(base) + uintptr_t(offset) * sizeof(T)), 0, 4 - level);
}

// Negative if the shape is absurd.
template <class T, int rank> static inline int64_t bytes_of(const int64_t (&shape)[rank]) {
  int64_t bytes = sizeof(T);
  bool overflows = false, is_empty = false;
  for (const int64_t size : shape) {
    if (size < 0) return -1;
    is_empty |= size == 0;
    overflows |= __builtin_mul_overflow(bytes, size, &bytes);
  }
  return is_empty ? 0 : overflows || bytes >= PTRDIFF_MAX / 2 ? -1 : bytes;
}

// Aligned heap memory, freed at the end of its scope. `data` is null if the size is absurd or unavailable.
template <class T> class Heap {
 public:
  template <int rank> explicit Heap(const int64_t (&shape)[rank]) {
    // The size is exact, so that AddressSanitizer sees an access just past the end.
    const int64_t bytes = bytes_of<T>(shape);
    void* memory;
    if (bytes >= 0 && posix_memalign(&memory, 64, bytes ? bytes : 1) == 0) data = static_cast<T*>(memory);
  }
  Heap(const Heap&) = delete;
  ~Heap() { free(data); }
  T* data = nullptr;
};

// One block for a kernel's larger buffers. malloc gives a thread the same block at each call, still mapped
// and cached, which posix_memalign does not.
class Scratch {
 public:
  explicit Scratch(size_t bytes) : memory(static_cast<char*>(malloc(bytes + 63))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { free(memory); }
  // If it sees this sum, clang gives each prefetch in a loop a counter of its own.
  [[gnu::noinline, gnu::assume_aligned(64)]] void* at(size_t offset) const {
    return memory + (-uintptr_t(memory) & 63) + offset;
  }
  char* const memory;
};

// One block for a function's temporaries, with a slot for each set of them that are never in use together.
template <int slots> class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  ~Arena() { free(memory); }
  void need(int slot, int64_t bytes) {
    is_absurd |= bytes < 0;
    if (bytes > sizes[slot]) sizes[slot] = bytes;
  }
  bool allocate() {
    int64_t total = 0;
    for (int slot = 0; slot < slots && !is_absurd; ++slot) {
      offsets[slot] = total;
      is_absurd = (total += (sizes[slot] + 127) & -64) >= PTRDIFF_MAX / 4;
    }
    if (is_absurd || !(memory = static_cast<char*>(malloc(total + 63)))) return false;
#ifdef MADV_HUGEPAGE
    // glibc maps a block of this size afresh, and faults on small pages would outlast most kernels.
    if (total >= 32 << 20) madvise(memory + (-uintptr_t(memory) & 4095), total - 4096, MADV_HUGEPAGE);
#endif
#ifdef __SANITIZE_ADDRESS__
    for (int slot = 0; slot < slots; ++slot) __asan_poison_memory_region((char*)at(slot) + sizes[slot], 64);
#endif
    return true;
  }
  void* at(int slot) const { return memory + (-uintptr_t(memory) & 63) + offsets[slot]; }

 private:
  int64_t sizes[slots] = {}, offsets[slots] = {};
  bool is_absurd = false;
  char* memory = nullptr;
};

// Holds memory that a library has given.
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  ~Owner() { reset(); }
  void reset() {
    if (release) release(object);
    release = nullptr;
  }
  void* object = nullptr;
  int (*release)(void*) = nullptr;
};

// An operand of a library call. For an out whose owner holds nothing, the routine sets both.
class Buffer {
 public:
  void* data;
  Owner* owner;
};

using Routine = int (*)(int call, Buffer* buffers, const int64_t* sizes);

// Gives each thread one run of tasks. A run stops at its first failure, and the earliest run's code wins,
// so the outcome is that of a serial loop.
template <class Kernel> static inline int parallel(int64_t count, bool threaded, Kernel kernel) {
  if (!threaded || count < 2) return kernel(0, count);
#ifdef _OPENMP
  const int runs = omp_get_max_threads();
  const int64_t share = count / runs, extra = count % runs;
  int code = 0, failed_run = runs;
#pragma omp parallel for schedule(static)
  for (int run = 0; run < runs; ++run) {
    const int64_t begin = run * share + (run < extra ? run : extra);
    if (const int failure = kernel(begin, begin + share + (run < extra))) {
#pragma omp critical
      if (run < failed_run) failed_run = run, code = failure;
    }
  }
  return code;
#else
  return kernel(0, count);
#endif
}

static inline float f16_to_f32(uint16_t half) {
  const uint32_t sign = uint32_t(half & 0x8000) << 16, rest = half & 0x7fff;
  if (rest < 0x0400) return bit_cast<float>(sign | bit_cast<uint32_t>(float(rest) * 0x1p-24f));
  return bit_cast<float>(sign | ((rest << 13) + (rest < 0x7c00 ? 0x38000000 : 0x70000000)));
}

static inline uint16_t f32_to_f16(float value) {
  const uint32_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000,
                 rest = bit_cast<uint32_t>(value) & 0x7fffffff;
  if (rest >= 0x47800000) return uint16_t(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
  // The last bit of 0.5f is worth as much as that of a denormal f16, so this addition rounds.
  if (rest < 0x38800000) return uint16_t(sign | (bit_cast<uint32_t>(bit_cast<float>(rest) + 0.5f) & 0x7ff));
  return uint16_t(sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13);
}

template <class T, class V> static inline T lane(V vector, int index) {
  T lanes[sizeof(V) / sizeof(T)];
  __builtin_memcpy(lanes, &vector, sizeof(V));
  return lanes[index];
}

template <class V> static inline V from_lanes(const void* lanes) {
  V vector;
  __builtin_memcpy(&vector, lanes, sizeof(V));
  return vector;
}

template <int bytes, class V> static inline void store_low(void* target, V vector) {
  __builtin_memcpy(target, &vector, bytes);
}
