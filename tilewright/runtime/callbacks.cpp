// Lets an entry call back into Python. ctypes' own callbacks would swallow an interrupt and run on.

#include <stdint.h>

// A part of CPython's stable ABI, so that this builds without its headers.
extern "C" {
void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
int PyGILState_Ensure();
void PyGILState_Release(int);
void* PyErr_Occurred();
void* PyObject_CallFunction(void*, const char*, ...);
void Py_DecRef(void*);
}

namespace {

struct Handlers {
  void *routines, *observer;
};
thread_local Handlers current;

// An exception stays set until the entry has returned.
template <class... Words> int call(void* handler, const char* format, Words... words) {
  const Handlers own = current;
  const int state = PyGILState_Ensure();
  current = {};
  void* const result = PyErr_Occurred() ? nullptr : PyObject_CallFunction(handler, format, (long long)words...);
  Py_DecRef(result);
  current = own;
  PyGILState_Release(state);
  return !result;
}

}  // namespace

extern "C" int run(int (*entry)(void*, void*), void* buffers, void* sizes, void* routines, void* observer) {
  current = {routines, observer};
  void* const thread = PyEval_SaveThread();
  const int status = entry(buffers, sizes);
  PyEval_RestoreThread(thread);
  current = {};
  return status;
}

extern "C" int routine(int number, void* buffers, const int64_t* sizes) {
  return call(current.routines, "LLL", number, buffers, sizes);
}

extern "C" void observe(int number) {
  if (current.observer) call(current.observer, "L", number);
}

extern "C" int release(void* object) {
  const int state = PyGILState_Ensure();
  Py_DecRef(object);
  PyGILState_Release(state);
  return 0;
}
