#pragma once

#include <exception>
#include <new>

namespace fanhub {

/// Something that an exception can end without harm to the hub or to other clients.
class ErrorBoundary {
 public:
  virtual ~ErrorBoundary() = default;

  /// Logs the exception, and ends the connection.
  virtual void fail(const std::exception& error) = 0;

  /// Batches one of its steps. A failed allocation may have left the hub half changed, so that
  /// alone is passed on.
  template <class Step>
  void contain(Step step) {
    try {
      step();
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      fail(error);
    }
  }
};

}  // namespace fanhub
