#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "record/entry.hpp"
#include "redis/connection.hpp"
#include "stream/groups.hpp"
#include "stream/prefix_search.hpp"

namespace fanhub::stream {

/// What one consumer of one group says to Redis. Nothing here touches any other group.
/// Each call makes one request; what a callback is given lasts until it returns.
struct GroupCommands {
  using Failure = std::function<void(const Error&)>;
  using Done = std::function<void()>;
  using Milliseconds = std::chrono::milliseconds;

  struct ReadReply {
    /// The group's place before the read. Empty, with no entries, if there is no such group.
    std::optional<GroupPlace> place;
    Page page;
  };
  /// Waits for up to `block` for an entry after `known`, unless that is 0, and then reads up to
  /// `count` new entries.
  void read(redis::Connection& connection, EntryId known, Milliseconds block, std::size_t count,
            std::function<void(const ReadReply&)> on_read, Failure on_error) const;

  /// Reads up to `count` entries of any stream with XREAD, without using the group. The page's
  /// `info` is from just afterwards. With `block`, it first waits that long for there to be one.
  static void scan(redis::Connection& connection, const std::string& stream, EntryId after,
                   Milliseconds block, std::size_t count, std::function<void(const Page&)> on_page,
                   Failure on_error);

  /// An entry that is pending, with Redis's count of its deliveries.
  struct Pending {
    EntryId id;
    std::int64_t deliveries = 0;
    /// It was pending under this consumer's name.
    bool has_own_name = false;
  };
  struct ClaimReply {
    std::span<const Entry> entries;
    /// For these and perhaps others, in order. The counts include this delivery.
    std::span<const Pending> pending;
    /// Pending entries that are no longer in the stream.
    std::vector<EntryId> lost;
    /// Where to go on from, if there may be more.
    std::optional<EntryId> more_after;
    /// The stream has lost the last entry that was claimed, and perhaps pending ones after it.
    bool cut_short = false;
  };
  /// Takes over up to `count` entries after `after` that have been pending for `idle`, in order.
  /// With no `idle` they are those that Redis has given to this consumer alone, in a reply that was
  /// lost, and this does not count as another delivery.
  void claim(redis::Connection& connection, EntryId after, std::optional<Milliseconds> idle,
             std::size_t count, std::function<void(const ClaimReply&)> on_claim,
             Failure on_error) const;

  /// Creates the group where `choose` says, unless it exists.
  void join(redis::Connection& connection, std::function<GroupPlace(const StreamInfo&)> choose,
            Done on_done, Failure on_error) const;
  /// With `done_before`, the answer is the entries before that which are still pending.
  void acknowledge(redis::Connection& connection, std::span<const EntryId> ids,
                   std::optional<EntryId> done_before,
                   std::function<void(std::span<const EntryId>)> on_done, Failure on_error) const;
  /// Copies an entry to the dead letters, or `fallback_json` in its place if it has been trimmed.
  /// It then acknowledges it, with no word of how that went.
  void dead_letter(redis::Connection& connection, EntryId id, const std::string& reason,
                   const std::string& fallback_json, Done on_done, Failure on_error) const;

  /// Removes dead letters, by their own ids.
  void remove_letters(redis::Connection& connection, std::span<const EntryId> ids, Done on_done,
                      Failure on_error) const;
  /// Sets the counts of those that this consumer still has.
  void recount(redis::Connection& connection, std::span<const Pending> entries, Done on_done,
               Failure on_error) const;

  enum class Lease : std::uint8_t { anothers, renewed, taken };
  /// Takes or renews the group's lease.
  void lease(redis::Connection& connection, const std::string& holder, Milliseconds length,
             std::function<void(Lease)> on_answer, Failure on_error) const;

  // Nothing depends on these but how soon others can take over, so their failures are ignored.

  void end_lease(redis::Connection& connection, const std::string& holder, Done on_done) const;
  /// Keeps others from claiming these entries for a while longer.
  void keep(redis::Connection& connection, std::span<const EntryId> ids) const;
  /// Removes consumers that have nothing pending and have been idle for this long.
  void remove_idle(redis::Connection& connection, Milliseconds idle) const;
  /// Lets others claim this consumer's entries at once, or removes it if it has none. Their
  /// last delivery is taken off their counts.
  void leave(redis::Connection& connection, Done on_done) const;

  [[nodiscard]] std::string dead_key() const {
    return key + std::string(dead_letters_infix) + group;
  }
  [[nodiscard]] std::string lease_key() const { return key + ":lease:" + group; }

  std::string key;
  std::string group;
  std::string consumer;
  /// Joining makes the stream if it is missing.
  bool makes_stream = true;
};

}  // namespace fanhub::stream
