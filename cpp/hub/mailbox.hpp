#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "hub/sink.hpp"
#include "sync/signal.hpp"

namespace fanhub {

/// A sink that another thread drains. It is ready when there is something to take, or never will
/// be.
class Mailbox final : public Sink, public Signal {
 public:
  /// Must be set before subscribing. The consumer's thread calls it to have `Hub::resume` called.
  void on_room(std::function<void()> callback) { on_room_ = std::move(callback); }
  /// Must be set before subscribing with a throttle. The consumer's thread calls it after a
  /// release, to have `wake` called when the next may follow.
  void on_release(std::function<void(Clock::time_point)> callback) {
    on_release_ = std::move(callback);
  }
  void wake() { wake_waiters(lock()); }
  /// Must be set before subscribing. The I/O thread calls it when the subscription has ended.
  void on_end(std::function<void()> callback) { on_end_ = std::move(callback); }
  /// Must be set before subscribing. A bookmark keeps a place only for a reader with an identity.
  void identify(std::string identity) { identity_ = std::move(identity); }
  [[nodiscard]] const std::string& identity() const { return identity_; }

  bool offer(std::span<const Slice> slices) override;
  void edit(const std::function<void(Backlog&)>& change) override;
  void end(EndReason why, const Position& scanned) override;

  /// Up to `most` records, unless a gap comes first.
  std::optional<Slice> take(std::size_t most);
  std::optional<Gap> take_gap();
  [[nodiscard]] bool gap_is_next() const;
  /// The consumer has finished with all that it has taken.
  void rest();
  /// Whether it has, and nothing waits.
  [[nodiscard]] bool is_idle() const;
  /// From now on, the records and gaps that are taken are in hand, until the next call.
  void begin_work();
  /// While this is on, `begin_work` leaves in hand what is.
  void keep_work(bool keep);
  /// Whether this thread was the last to call `begin_work`.
  [[nodiscard]] bool worked_here() const;
  /// Says that the hub's next reader with this identity need not carry on from this one.
  void release_place();
  [[nodiscard]] bool place_released() const;
  /// Nothing more can be taken. Returns whether anything was left.
  bool stop();
  /// Whether there will never be anything more to take.
  [[nodiscard]] bool finished() const;

  /// From where a new subscriber would get what has not been taken, or with `undone` what has not
  /// been worked through. Only for the I/O thread, which knows how far it has `scanned`.
  [[nodiscard]] Position position(Position scanned, bool undone,
                                  std::size_t streams = Backlog::any_number) const;
  /// The first of these, if the mailbox can tell alone: it has ended, or holds some of each of so
  /// many streams.
  [[nodiscard]] std::optional<Position> known_position(std::size_t streams) const;
  [[nodiscard]] bool ended() const;
  /// Whether its positions can change no more.
  [[nodiscard]] bool settled() const;

 private:
  /// Where a stream stood when the work in hand was taken.
  struct InProgress {
    Mark mark;
    /// With `latest`, older records may still wait.
    bool in_order;
  };

  // A consumer that was shed while it waited must wake, to show that it is not stalled.
  [[nodiscard]] bool ready() const override {
    return stopped_ || ended_ || backlog_.ready() || backlog_.parked();
  }
  void release_if_done();
  void note_taken(StreamTag stream, const InProgress& work);

  Backlog backlog_;
  std::function<void()> on_room_;
  std::function<void(Clock::time_point)> on_release_;
  std::function<void()> on_end_;
  std::string identity_;
  boost::container::flat_map<StreamTag, InProgress> in_hand_;
  /// Empty until `begin_work` is called.
  std::optional<std::thread::id> worker_;
  Position last_position_;
  bool resting_ = true;
  bool keeps_work_ = false;
  bool place_released_ = false;
  bool stopped_ = false;
  bool ended_ = false;
};

}  // namespace fanhub
