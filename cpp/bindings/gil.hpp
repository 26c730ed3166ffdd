// Giving up and retaking the GIL, in a way that survives the interpreter's exit.
//
// Before 3.14, Python ends a daemon thread that wants the GIL at exit by unwinding its stack. That
// aborts the process if it meets a destructor, so such a thread is put to sleep for good instead,
// as later versions do themselves.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

namespace gramfit::bindings {

/// Gives up the GIL for its lifetime.
class GilReleased {
 public:
  GilReleased();
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased();
};

/// Within a `GilReleased` on the same thread, retakes the GIL for its lifetime.
class GilRetaken {
 public:
  GilRetaken();
  GilRetaken(const GilRetaken&) = delete;
  GilRetaken& operator=(const GilRetaken&) = delete;
  ~GilRetaken();
};

struct Disown {
  void operator()(PyObject* object) const;
};

/// A reference to an object whose end may run Python code, which can give up the GIL.
using Owned = std::unique_ptr<PyObject, Disown>;

/// Calls a function of Python's C API that runs Python code, and throws any error that it raises.
Owned run_python(PyObject* (*function)(PyObject*), PyObject* argument);

}  // namespace gramfit::bindings
