#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "sync/future.hpp"

namespace fanhub {

/// Where a hub's pages come from. A source gives the hub's Scanner its live pages and the pages
/// that it asks for, and warms its Snapshots.
class PageSource {
 public:
  virtual ~PageSource() = default;

  /// Fixes the hub's place in each stream, and begins to load the records that it retains.
  /// It then calls `on_open`, or fails the promise.
  virtual void open(const Promise& promise, std::function<void()> on_open) = 0;
  /// Starts reading live. While `may_skim` says that nobody wants the entries, counting them is
  /// enough.
  virtual void start(std::function<bool()> may_skim) = 0;
  /// `Scanner::next_request` may have something new. This calls nothing before it returns.
  virtual void on_demand() = 0;
  virtual void stop() = 0;

  /// Why it cannot read what it should, if it cannot.
  [[nodiscard]] virtual std::optional<std::string> problem() const = 0;
  [[nodiscard]] virtual std::int64_t outages() const = 0;
};

}  // namespace fanhub
