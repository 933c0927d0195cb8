// What `dispatch._traits` and `CpuExecutable._launch` do, without Python's cost per argument.

#include <Python.h>
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/ndarraytypes.h>

namespace {

// The parts of DLPack's C exchange interface, version 1, that describe a tensor.
struct DlTensor {
  char* data;
  int32_t device_type, device_number, rank;
  uint32_t dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};
struct DlExchange {
  uint32_t major, minor;
  void* not_needed[4];
  int (*describe)(void* object, DlTensor* tensor);
};
constexpr int32_t kDlCpu = 1, kDlCuda = 2;

constexpr Py_ssize_t kStackWords = 1024, kStackBuffers = 64;
constexpr int kNoRoomForResults = -2;
enum Tag : int64_t { kArray, kTensor, kInteger, kFloat };

PyTypeObject *array_type, *tensor_type, *parameter_type;
const DlExchange* exchange;
PyObject *forward_mode, *is_neg_name, *data_ptr_name, *level_name, *torch_name;

// Only then can a tensor have a tangent.
bool in_forward_mode() {
  PyObject* level = PyDict_GetItem(forward_mode, level_name);
  return !level || PyLong_AsLong(level) >= 0;
}

// See `torch_threads.py`.
void follow_torch() {
  static thread_local bool has_asked;
  PyObject* torch = has_asked ? nullptr : PyDict_GetItem(PyImport_GetModuleDict(), torch_name);
  if (!torch) return;
  PyObject* count = PyObject_CallMethod(torch, "get_num_threads", nullptr);
  if (!count) return PyErr_Clear();
  Py_DECREF(count);
  has_asked = true;
}

// Subclasses are left to Python, since they may redefine anything.
bool describe(PyObject* value, DlTensor& tensor) {
  if (!exchange || (Py_TYPE(value) != tensor_type && Py_TYPE(value) != parameter_type)) return false;
  if (exchange->describe(value, &tensor) != 0) return PyErr_Clear(), false;
  tensor.data += tensor.byte_offset;
  return (tensor.device_type == kDlCpu || tensor.device_type == kDlCuda) && (tensor.strides || tensor.rank == 0);
}

struct Key {
  int64_t on_stack[kStackWords], *words = on_stack;
  Py_ssize_t length = 0, room = kStackWords;
  bool has_tensor = false;

  ~Key() {
    if (words != on_stack) PyMem_Free(words);
  }

  bool grow() {
    int64_t* const larger = PyMem_New(int64_t, 4 * room);
    if (!larger) return false;
    memcpy(larger, words, length * sizeof(int64_t));
    if (words != on_stack) PyMem_Free(words);
    words = larger, room *= 4;
    return true;
  }

  template <class Size> bool add(Tag tag, int64_t kind, int rank, const Size* shape, const Size* strides) {
    while (length + 2 + 2 * rank > room)
      if (!grow()) return false;
    words[length++] = tag | rank << 8;
    words[length++] = kind;
    for (int axis = 0; axis < rank; ++axis) words[length++] = shape[axis], words[length++] = strides[axis];
    return true;
  }

  bool add(PyObject* value) {
    if (Py_TYPE(value) == array_type) {
      auto* array = reinterpret_cast<PyArrayObject*>(value);
      const PyArray_Descr* dtype = PyArray_DESCR(array);
      const int64_t kind = int64_t(dtype->type_num) << 16 | dtype->byteorder << 8 | PyArray_ISALIGNED(array);
      return add(kArray, kind, PyArray_NDIM(array), PyArray_DIMS(array), PyArray_STRIDES(array));
    }
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value))
      return add<int>(PyLong_CheckExact(value) ? kInteger : kFloat, 0, 0, nullptr, nullptr);
    DlTensor tensor;
    if (!describe(value, tensor) || (!has_tensor && in_forward_mode())) return false;
    has_tensor = true;
    PyObject* is_negated = PyObject_CallMethodNoArgs(value, is_neg_name);
    if (!is_negated) return PyErr_Clear(), false;
    const int64_t misalignment = tensor.data ? uintptr_t(tensor.data) & 7 : 8;
    const int64_t device = tensor.device_type == kDlCpu ? 0 : tensor.device_number + 1;
    const int64_t kind = device << 40 | int64_t(tensor.dtype) << 8 | misalignment << 1 | (is_negated == Py_True);
    Py_DECREF(is_negated);
    return add(kTensor, kind, tensor.rank, tensor.shape, tensor.strides);
  }
};

PyObject* traits_of(PyObject*, PyObject* arguments) {
  Key key;
  for (Py_ssize_t number = 0; number < PyTuple_GET_SIZE(arguments); ++number)
    if (!key.add(PyTuple_GET_ITEM(arguments, number))) Py_RETURN_NONE;
  return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(key.words), key.length * sizeof(int64_t));
}

bool read_address(PyObject* value, void*& address) {
  if (PyObject_TypeCheck(value, array_type))
    return address = PyArray_DATA(reinterpret_cast<PyArrayObject*>(value)), true;
  if (DlTensor tensor; describe(value, tensor)) return address = tensor.data, true;
  PyObject* number = PyObject_CallMethodNoArgs(value, data_ptr_name);
  if (!number) return false;
  address = PyLong_AsVoidPtr(number);
  Py_DECREF(number);
  return !PyErr_Occurred();
}

bool raise_failure(PyObject* error_for, int status) {
  if (PyObject* error = PyObject_CallFunction(error_for, "i", status)) {
    PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error)), error);
    Py_DECREF(error);
  }
  return false;
}

bool run(PyObject* plan, PyObject* values, PyObject* results, void** buffers) {
  PyObject *arrays = PyTuple_GET_ITEM(plan, 2), *allocators = PyTuple_GET_ITEM(plan, 3);
  PyObject* error_for = PyTuple_GET_ITEM(plan, 4);
  void** next = buffers;
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(arrays); ++k) {
    const Py_ssize_t number = PyLong_AsSsize_t(PyTuple_GET_ITEM(arrays, k));
    if (!read_address(PySequence_Fast_GET_ITEM(values, number), *next++)) return false;
  }
  for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(allocators); ++k) {
    PyObject* result = PyObject_CallNoArgs(PyTuple_GET_ITEM(allocators, k));
    if (!result) {
      const bool lacks_room = PyErr_ExceptionMatches(PyExc_MemoryError) ||
                              PyErr_ExceptionMatches(PyExc_ValueError) ||
                              PyErr_ExceptionMatches(PyExc_RuntimeError);
      return lacks_room && (PyErr_Clear(), raise_failure(error_for, kNoRoomForResults));
    }
    PyTuple_SET_ITEM(results, k, result);
    if (!read_address(result, *next++)) return false;
  }
  using Entry = int (*)(void* const*, const void*);
  const auto entry = reinterpret_cast<Entry>(PyLong_AsVoidPtr(PyTuple_GET_ITEM(plan, 0)));
  const char* sizes = PyBytes_AS_STRING(PyTuple_GET_ITEM(plan, 1));
  follow_torch();
  PyThreadState* thread = PyEval_SaveThread();
  const int status = entry(buffers, sizes);
  PyEval_RestoreThread(thread);
  return status == 0 || raise_failure(error_for, status);
}

// `plan` is a `cpu.Plan`, and `values` a tuple or a list.
PyObject* launch(PyObject* plan, PyObject* values) {
  const Py_ssize_t outputs = PyTuple_GET_SIZE(PyTuple_GET_ITEM(plan, 3));
  const Py_ssize_t count = PyTuple_GET_SIZE(PyTuple_GET_ITEM(plan, 2)) + outputs;
  void* on_stack[kStackBuffers];
  void** buffers = count <= kStackBuffers ? on_stack : PyMem_New(void*, count);
  PyObject* results = buffers ? PyTuple_New(outputs) : PyErr_NoMemory();
  if (results && !run(plan, values, results, buffers)) Py_CLEAR(results);
  if (buffers != on_stack) PyMem_Free(buffers);
  return results;
}

PyObject* launcher_for(PyObject*, PyObject* plan) {
  static PyMethodDef method = {"launch", launch, METH_O, nullptr};
  return PyCFunction_New(&method, plan);
}

PyObject* learn_tensors(PyObject*, PyObject* arguments) {
  PyObject *tensor, *parameter, *capsule, *state;
  if (!PyArg_ParseTuple(arguments, "OOOO", &tensor, &parameter, &capsule, &state)) return nullptr;
  if (!exchange && PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
    const auto* table = static_cast<const DlExchange*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
    tensor_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(tensor));
    parameter_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(parameter));
    forward_mode = Py_NewRef(state);
    if (table->major == 1 && table->describe) exchange = table;
  }
  Py_RETURN_NONE;
}

PyMethodDef methods[] = {{"traits_of", traits_of, METH_O, nullptr},
                         {"launcher_for", launcher_for, METH_O, nullptr},
                         {"learn_tensors", learn_tensors, METH_VARARGS, nullptr},
                         {}};
PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tilewright_fast_calls", nullptr, -1, methods};

}  // namespace

PyMODINIT_FUNC PyInit_tilewright_fast_calls() {
  PyObject* numpy = PyImport_ImportModule("numpy");
  if (!numpy) return nullptr;
  array_type = reinterpret_cast<PyTypeObject*>(PyObject_GetAttrString(numpy, "ndarray"));
  Py_DECREF(numpy);
  is_neg_name = PyUnicode_InternFromString("is_neg");
  data_ptr_name = PyUnicode_InternFromString("data_ptr");
  level_name = PyUnicode_InternFromString("_current_level");
  torch_name = PyUnicode_InternFromString("torch");
  return PyErr_Occurred() ? nullptr : PyModule_Create(&definition);
}
