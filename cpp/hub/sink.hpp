#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "hub/backlog.hpp"
#include "hub/subscription_spec.hpp"

namespace fanhub {

enum class EndReason : std::uint8_t { unsubscribed, hub_closed };

/// Where a subscriber's records go: a mailbox or a socket. The hub calls it on the I/O thread.
/// During these calls a sink may call `Hub::resume`, and nothing else of the hub's.
class Sink {
 public:
  virtual ~Sink() = default;

  /// It gets this feed from now on. The key lasts until the next such call, or `end`.
  virtual void joined(const FeedKey& /*feed_key*/) {}
  /// Takes all of these live records, or none if it has no room.
  virtual bool offer(std::span<const Slice> slices) = 0;
  /// Takes older records, which it has had room for. They need not be passed on at once.
  virtual void give(std::span<const Slice> slices) {
    edit([&](Backlog& backlog) { backlog.put(slices); });
  }
  /// Instead of `offer`, when more follows at once: the sink may keep the slices in its backlog
  /// until the next `offer`, which may be of none, to pass on more at a time. Returns whether it
  /// has.
  virtual bool defer(std::span<const Slice> /*slices*/) { return false; }
  /// Calls `change` on the backlog, then passes on whatever that added.
  virtual void edit(const std::function<void(Backlog&)>& change) = 0;
  /// Must let go of a record that it has begun to consume, even if that is the end of it.
  virtual void drop() {}
  /// It has caught up in a stream.
  virtual void rejoined() {}
  /// The last call. The hub had scanned through `scanned` for this sink.
  virtual void end(EndReason why, const Position& scanned) = 0;
};

}  // namespace fanhub
