// Routines that call the vendor's kernels through PyTorch's stable C interface.

#include <dlfcn.h>
#include <stdint.h>

#include <initializer_list>

namespace {

using Handle = void*;
using Extents = std::initializer_list<int64_t>;

struct Owner {
  void* object;
  int (*release)(void*);
};
struct Buffer {
  void* data;
  Owner* owner;
};

template <class... Parameters> using Function = int (*)(Parameters...);

void* find(const char* name) {
  static void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  return dlsym(library, name);
}

// The arguments must have the types of the function's parameters.
#define TORCH(name, ...)                                               \
  [](auto... arguments) {                                              \
    static void* const function = find("aoti_torch_" #name);           \
    return ((Function<decltype(arguments)...>)function)(arguments...); \
  }(__VA_ARGS__)

constexpr int32_t kCpu = 0;

template <class T> const T* items(const std::initializer_list<T>& list) { return list.begin(); }
template <class T> T* address(T&& value) { return &value; }

struct Tensor {
  Handle handle = nullptr;

  Tensor() = default;
  Tensor(const Tensor&) = delete;
  ~Tensor() {
    if (handle) TORCH(delete_tensor_object, handle);
  }

  int wrap(void* data, int32_t dtype, Extents shape, Extents strides, int64_t offset) {
    char* const start = (char*)data + offset * TORCH(dtype_element_size, dtype);
    return TORCH(create_tensor_from_blob, (void*)start, int64_t(shape.size()), shape.begin(), strides.begin(),
                 int64_t(0), dtype, kCpu, int32_t(0), &handle);
  }

  bool lies_as(int32_t dtype, Extents shape, Extents strides) const {
    int64_t rank, *own_shape, *own_strides;
    int32_t own_dtype;
    if (TORCH(get_dtype, handle, &own_dtype) || TORCH(get_dim, handle, &rank)) return false;
    if (TORCH(get_sizes, handle, &own_shape) || TORCH(get_strides, handle, &own_strides)) return false;
    bool is_same = own_dtype == dtype && rank == int64_t(shape.size());
    for (int axis = 0; is_same && axis < rank; ++axis) {
      const int64_t size = shape.begin()[axis];
      is_same = own_shape[axis] == size && (size == 1 || own_strides[axis] == strides.begin()[axis]);
    }
    return is_same;
  }

  // Makes this result the contents of `out`, without a copy if that has no memory yet.
  int leave_in(Buffer& out, int32_t dtype, Extents shape, Extents strides) {
    Tensor target;
    if (!out.owner || out.owner->release)
      return target.wrap(out.data, dtype, shape, strides, 0) || TORCH(copy_, target.handle, handle, int32_t(0));
    if (lies_as(dtype, shape, strides)) return give_to(out);
    return TORCH(empty_strided, int64_t(shape.size()), shape.begin(), strides.begin(), dtype, kCpu, int32_t(0),
                 &target.handle) ||
           TORCH(copy_, target.handle, handle, int32_t(0)) || target.give_to(out);
  }

  int give_to(Buffer& out) {
    *out.owner = {handle, [](void* object) { return TORCH(delete_tensor_object, object); }};
    handle = nullptr;
    return TORCH(get_data_ptr, out.owner->object, &out.data);
  }
};

}  // namespace
