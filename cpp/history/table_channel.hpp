#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <optional>

#include "base/error.hpp"
#include "sync/signal.hpp"
#include "table/array.hpp"

namespace fanhub {

/// What a reading that is cancelled ends with.
inline Error cancellation() { return {Fault::closed, "the reading was cancelled"}; }

/// Tables on their way from a thread that reads them. It holds one at a time, so a reader is never
/// far ahead of its consumer. It is ready when there is one to take, or never will be.
class TableChannel final : public Signal {
 public:
  // For the consumer.

  /// Nothing if there are no more. Throws what the reader failed with, once the tables are taken.
  std::optional<table::Table> take();
  void cancel();

  // For the reader.

  /// Waits until the last one has been taken.
  void deliver(table::Table table);
  void finish(std::exception_ptr failure);
  [[nodiscard]] bool cancelled() const { return cancelled_; }

  std::atomic<std::int64_t> entries_read = 0;
  /// An estimate, from 0 to 1.
  std::atomic<double> share_read = 0;

 private:
  [[nodiscard]] bool ready() const override { return table_ || finished_; }

  std::optional<table::Table> table_;
  std::condition_variable room_;
  bool finished_ = false;
  std::exception_ptr failure_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace fanhub
