#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bookmark/place_format.hpp"

namespace fanhub {

/// The places of a group's readers in one stream, as one hub knows them. It has no I/O or clock:
/// it is told what the group's hash holds, and says what to write there and what to remove.
///
/// Each reader has a field of its own, which only its hub writes, so no process can carry another's
/// place forward. Readers with one identity stand in for each other. A new one starts from the
/// earliest of their places, and takes over one that is vacant: the latest, so that the earlier
/// ones remain for other successors. A vacant place that no successor takes is retired once a
/// reader has covered it for `retire_after`, and abandoned if none does.
class Places {
 public:
  using Time = place_format::Time;
  using Fields = std::vector<std::pair<std::string, std::string>>;
  /// Each reader that joins must have a greater one than the last, starting from 1.
  using Number = std::uint64_t;

  /// Readers that join this soon after the first count as part of the program's start.
  static constexpr std::chrono::seconds start_window{60};
  /// A hub that has not written for this long counts as dead.
  static constexpr std::chrono::seconds dead_after{30};
  static constexpr std::chrono::minutes retire_after{5};

  struct Options {
    std::string stream;
    /// Unique to this run of this hub, and without spaces.
    std::string hub;
    std::string process;
    std::chrono::milliseconds abandon_after;
    /// Whether another hub's process is known to have ended.
    std::function<bool(std::string_view)> has_ended;
  };

  struct Removal {
    enum class Reason : std::uint8_t { unused, taken_over, retired, abandoned };

    Reason reason;
    std::string name;
    /// Empty for a field that holds no place.
    std::string identity{};
    /// The reader that takes it over.
    Number successor = 0;
  };

  explicit Places(Options options) : options_(std::move(options)) {}

  // The hub's readers.

  /// Returns where the reader starts, or nothing for `live`. `group` is where the group stood when
  /// the hub started, which serves a reader that has no place yet.
  std::optional<Mark> join(Number number, const std::string& identity,
                           const std::optional<Mark>& group, const Mark& live, Time now);
  /// Every reader that has not left must be moved before the next `take_writes`.
  void move_hub(const Mark& live);
  void move(Number number, const Mark& mark);
  /// The reader may still be moved. With `released`, this hub's next reader of that identity does
  /// not carry on from it, and its place is kept only in case the hub is shutting down.
  void leave(Number number, bool released, Time now);

  /// The stream has ended and the reader is done with it, so its place goes.
  void drop(Number number);
  /// Whether the hash has no field that this knows of, and is to get none.
  [[nodiscard]] bool empty() const;
  /// The earliest of all places.
  [[nodiscard]] std::optional<Mark> earliest() const;

  // The hash. One call at a time may be on its way to Redis.

  /// Returns how many fields it could not read. They are left alone.
  std::size_t read(const Fields& fields, Time now);
  [[nodiscard]] bool has_writes() const { return !dirty_.empty() || !new_covers_.empty(); }
  /// They must be written all or none, and then `written` be called.
  Fields take_writes(Time now);
  void written(bool succeeded);
  /// For when the hash may have lost writes.
  void rewrite();
  /// The places that readers take over. Ask again after `removed`, until there are none.
  std::vector<Removal> takeovers(Time now);
  /// The fields that have served their time, as of the last `read`.
  [[nodiscard]] std::vector<Removal> expired(Time now, bool closing) const;
  /// `existed` is false if another hub removed it first.
  void removed(const Removal& removal, bool existed);

 private:
  using State = place_format::State;

  struct Own {
    std::string identity;
    std::string name;
    Mark mark;
    State state = State::at;
    /// It has read, or will read, everything after this.
    Mark start;
    Time joined;
    Time left{};
    bool released = false;
    /// The value that was last sent.
    std::string sent{};
  };

  struct Other {
    Mark mark;
    /// When its reader last showed life.
    Time seen;
    bool vacant = false;
    std::optional<Time> covered{};
  };

  /// A reader that has started from other hubs' places, and has yet to take one over.
  struct Successor {
    Number number;
    Mark start;
    Time joined;
    bool served = false;

    [[nodiscard]] bool covers(const Other& other) const {
      return other.vacant && !other.mark.precedes(start) && other.seen <= joined;
    }
  };

  struct OtherHub {
    place_format::Heartbeat heartbeat;
    Time seen;
    bool dead = false;
    bool used = false;
  };

  template <class Value>
  using ByText = std::map<std::string, Value, std::less<>>;
  using Values = std::map<std::string_view, std::string_view>;

  std::optional<Mark> succeed_own(Number number, const std::set<Number>& left);
  std::optional<Mark> succeed_others(Number number, const std::string& identity, Time now);
  void forget(Number number);
  std::size_t read_heartbeats(const Values& values, Time now);
  std::size_t read_others(const Values& values, Time now);
  void check_own(const Values& values);
  void cover(ByText<Other>& others, const Successor& successor, Time now);
  [[nodiscard]] static bool is_retired(const Other& other, Time now);

  Options options_;
  std::optional<Time> opened_;
  std::optional<Time> first_joined_;

  std::map<Number, Own> own_;
  /// By identity, those of `own_` that have left.
  ByText<std::set<Number>> left_;
  std::size_t active_ = 0;
  /// By identity, where readers start during the start window. Nothing means "from now".
  ByText<std::optional<Mark>> starts_;
  std::optional<Mark> live_;

  /// By identity, and then by field.
  ByText<ByText<Other>> others_;
  ByText<OtherHub> other_hubs_;
  ByText<std::vector<Successor>> successors_;
  /// Own fields to remove, each once the reader with this number is stored.
  ByText<Number> replaced_;
  std::set<std::string> unused_;

  std::set<Number> dirty_;
  std::set<Number> sending_;
  Fields new_covers_;
  bool hub_moved_ = false;
  std::optional<Time> heartbeat_sent_;
  Number joined_through_ = 0;
  Number sent_through_ = 0;
  Number stored_through_ = 0;
};

/// Keeps whichever is earlier.
inline void keep_earlier(std::optional<Mark>& kept, const std::optional<Mark>& mark) {
  if (mark && (!kept || mark->precedes(*kept))) kept = mark;
}

}  // namespace fanhub
