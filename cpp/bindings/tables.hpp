#pragma once

#include <exception>

#include "bindings/bindings.hpp"

namespace fanhub::bindings {

void register_arrays(py::module_& module);
void register_collectors(py::module_& module);

/// Does work that touches nothing of Python's, while other threads run.
template <class Work>
auto without_gil(Work work) {
  PyThreadState* const state = PyEval_SaveThread();
  const auto restore = [state] { or_sleep_at_exit([state] { PyEval_RestoreThread(state); }); };
  std::exception_ptr failure;
  decltype(work()) result{};
  try {
    result = work();
  } catch (...) {
    failure = std::current_exception();
  }
  restore();
  if (failure) std::rethrow_exception(failure);
  return result;
}

}  // namespace fanhub::bindings
