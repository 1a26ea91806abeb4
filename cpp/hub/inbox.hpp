#pragma once

#include <cstddef>
#include <vector>

#include "base/signal.hpp"
#include "hub/parcel.hpp"

namespace fanhub {

/// Dispatched records on their way to the I/O thread, which takes all that have gathered at once.
/// It is ready while it has room. Thread-safe.
class Inbox final : public Signal {
 public:
  /// Returns true if the I/O thread must be told to `take`.
  bool add(const Parcel& parcel);
  std::vector<Parcel> take();
  /// The parcels that were last taken have been delivered.
  void delivered();
  /// Whether everything that was added has been delivered.
  [[nodiscard]] bool settled() const;

 private:
  [[nodiscard]] bool ready() const override;

  std::vector<Parcel> parcels_;
  std::size_t bytes_ = 0;
  bool delivering_ = false;
};

}  // namespace fanhub
