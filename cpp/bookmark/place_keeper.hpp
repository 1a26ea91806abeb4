#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bookmark/places.hpp"
#include "redis/connection.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// Keeps one stream's places in Redis, in rounds. A round writes the readers' places to the group's
/// hash, reads the others' if that is due, removes what may go, and moves the consumer group.
class PlaceKeeper {
 public:
  /// Gets null if the round has succeeded.
  using OnSaved = std::function<void(const Error*)>;

  /// What a round does, beside writing the places that have changed.
  struct Steps {
    bool read = false;
    bool move_group = false;
  };

  enum class Kind : std::uint8_t {
    listed,     ///< The stream is made if it is missing.
    found,      ///< It is never made, and its group not before the first round.
    hash_only,  ///< It has ended, or never was one. There is only the hash.
  };

  PlaceKeeper(redis::Connection& connection, std::string group, const Places::Options& options,
              Kind kind, Log& log);

  /// What lies between a stream's key and a group's name in the key of the hash.
  static constexpr std::string_view infix = ":places:";

  /// Reads the places and the group's own, or creates the group at `live`.
  void load(const Mark& live, const std::function<void()>& on_done,
            const std::function<void(const Error&)>& on_error);
  /// Starts a round, or has one follow that which is under way.
  void save(Steps steps, OnSaved on_saved = {});
  /// The same for the hub's last round, for which one that is under way is cut short.
  void save_last(std::size_t keepers);
  /// The group is to go no further than this, or with nothing, than where it is.
  void limit_group(const std::optional<Mark>& limit) { limit_ = limit; }

  /// The stream has ended, or another has appeared under its key.
  void become(Kind kind) {
    kind_ = kind;
    saved_.reset();
    loaded_.reset();
  }
  /// The stream has appeared while the group was at work, so the group has had none of it.
  void start_at_origin() { loaded_ = loaded_.value_or(Mark::origin()); }
  /// It has nothing left to keep, and may be destroyed.
  [[nodiscard]] bool finished() const {
    return kind_ == Kind::hash_only && !current_ && places_.empty();
  }
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] const std::string& stream() const { return stream_; }

  [[nodiscard]] Places& places() { return places_; }
  /// Where the group stood, unless it is new.
  [[nodiscard]] const std::optional<Mark>& loaded() const { return loaded_; }
  /// Whether Redis lets this use the hash. If not, the group's own place is all that is stored.
  [[nodiscard]] bool has_hash() const { return has_hash_; }
  /// Whether the last round failed.
  [[nodiscard]] bool failing() const { return failing_; }
  /// Whether a regular round is due. Large ones are spaced out, so that they cannot flood Redis.
  [[nodiscard]] bool rested() const;
  /// Whether the hash is due to be read: regularly, or for someone who `waits` for that. So many
  /// `keepers` share the time that reading may take.
  [[nodiscard]] bool read_due(bool waits, std::size_t keepers) const;

 private:
  using Step = void (PlaceKeeper::*)();

  void begin();
  void write();
  void read();
  void take_over();
  void expire();
  void move_group();
  void end(const Error* error);
  void proceed(Step step);

  void on_fields(const Places::Fields& fields);
  void remove(std::vector<Places::Removal> removals, Step next);
  void report(const std::vector<Places::Removal>& removals, const std::vector<bool>& existed);
  /// Returns whether the error is a refusal of the hash, which is then used no more.
  bool give_up_hash(const Error& error);
  std::function<void(const Error&)> on_hash_error();
  void check_link();

  redis::Connection& connection_;
  std::string stream_;
  std::string group_;
  std::string key_;
  Kind kind_;
  Log& log_;
  Places places_;

  std::optional<Mark> loaded_;
  std::optional<Mark> saved_;
  std::optional<Mark> limit_;

  struct Round {
    Steps steps;
    std::vector<OnSaved> waiting;
    bool last = false;
  };
  std::optional<Round> current_;
  std::optional<Round> next_;

  Clock::time_point rest_until_;
  Clock::time_point read_at_;
  std::size_t fields_read_ = 0;
  std::uint64_t link_ = 0;
  bool has_hash_ = true;
  bool failing_ = false;
  bool told_of_unreadable_ = false;
};

/// The time that places are stamped with.
Places::Time wall_time();

}  // namespace fanhub
