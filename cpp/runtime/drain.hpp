#pragma once

#include <map>
#include <memory>
#include <string>

#include "hub/hub.hpp"
#include "hub/mailbox.hpp"
#include "redis/connection.hpp"

namespace fanhub {

/// Tells whether handlers and groups have finished all that the streams held at one moment. Only
/// the I/O thread uses it.
class Drain : public std::enable_shared_from_this<Drain> {
 public:
  /// Notes where each stream ends. The answer is false if a stream has been replaced and the live
  /// reader still stands in the old one, so that ids cannot be compared yet. `connection` is null
  /// for `memory://`, where the live reader has had all that was added before this call.
  void begin(const Hub& hub, redis::Connection* connection, const Promise& promise);
  /// Whether the mailbox has been given all of that, and its consumer has nothing left.
  [[nodiscard]] bool is_finished_by(Hub& hub, const Mailbox& mailbox) const;
  /// The answer is whether the group has acknowledged all of that.
  void check_group(const Hub& hub, redis::Connection& connection, const std::string& group,
                   const Promise& promise);

 private:
  using Ends = std::map<StreamTag, EntryId>;

  Ends ends_;
  /// By group, the ends that it is not yet known to have passed.
  std::map<std::string, Ends> unacknowledged_;
};

}  // namespace fanhub
