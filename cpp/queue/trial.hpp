#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "queue/item.hpp"

namespace fanhub::queue {

/// The writing of deliveries that may end the process. Their source records the trial before it
/// begins and after it ends, and nothing else is written in between, so a record that is left
/// behind names what the process died of.
class Trial {
 public:
  /// If the batch has suspects, leaves in it only those to try first, and moves all else to `rest`.
  static void set_apart(Batch& batch, std::vector<ItemPtr>& rest);

  /// Whether a source has yet to record something. Until it has, nothing may be written.
  [[nodiscard]] bool recording() const { return !hold_.expired(); }
  /// Keeps the batch for `take`.
  void begin(Batch batch);
  std::optional<Batch> take();
  /// For a batch that the process has survived. It does nothing unless the batch is on trial.
  void end(Batch& batch);

 private:
  std::optional<Batch> batch_;
  std::weak_ptr<void> hold_;
};

}  // namespace fanhub::queue
