#include "gil.hpp"

#include <chrono>
#include <thread>

namespace gramfit::bindings {
namespace {

/// Set while this thread is without the GIL.
thread_local PyThreadState* suspended = nullptr;

struct SleepIfUnwound {
  SleepIfUnwound() = default;
  SleepIfUnwound(const SleepIfUnwound&) = delete;
  SleepIfUnwound& operator=(const SleepIfUnwound&) = delete;
  ~SleepIfUnwound() {
    if (returned) return;
    for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
  }

  bool returned = false;
};

/// `call` must not throw. Inlined into a destructor, this could abort before it slept.
template <class Call>
[[gnu::noinline]] void or_sleep(const Call& call) {
  SleepIfUnwound guard;
  call();
  guard.returned = true;
}

void give_up() { suspended = PyEval_SaveThread(); }

void retake() {
  or_sleep([] { PyEval_RestoreThread(suspended); });
}

}  // namespace

GilReleased::GilReleased() { give_up(); }
GilReleased::~GilReleased() { retake(); }

GilRetaken::GilRetaken() { retake(); }
GilRetaken::~GilRetaken() { give_up(); }

void Disown::operator()(PyObject* object) const {
  or_sleep([object] { Py_DecRef(object); });
}

Owned run_python(PyObject* (*function)(PyObject*), PyObject* argument) {
  PyObject* result = nullptr;
  or_sleep([&] { result = function(argument); });
  if (result == nullptr && PyErr_Occurred() != nullptr) throw pybind11::error_already_set();
  return Owned(result);
}

}  // namespace gramfit::bindings
