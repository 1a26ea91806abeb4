#pragma once

#include <cstddef>
#include <vector>

#include "hub/local_batch.hpp"
#include "sync/signal.hpp"

namespace fanhub {

/// Dispatched records on their way to the I/O thread, which takes all that have gathered at once.
/// It is ready while it has room. Thread-safe.
class Inbox final : public Signal {
 public:
  /// Returns true if the I/O thread must be told to `take`.
  bool add(const LocalBatch& local_batch);
  std::vector<LocalBatch> take();
  /// The local batches that were last taken have been delivered.
  void delivered();
  /// Whether everything that was added has been delivered.
  [[nodiscard]] bool settled() const;

 private:
  [[nodiscard]] bool ready() const override;

  std::vector<LocalBatch> local_batches_;
  std::size_t bytes_ = 0;
  bool delivering_ = false;
};

}  // namespace fanhub
