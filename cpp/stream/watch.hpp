#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "os/asio.hpp"
#include "record/entry.hpp"
#include "redis/request.hpp"

namespace fanhub::stream {

/// A *watch* is the read that tells which streams have new entries. Redis needs time for each key
/// in it, so watches of many streams are paced. Where keys must share a slot, it is a read for each
/// slot, and none of those can block. No I/O.
class Watch {
 public:
  /// A flush or a trim wakes no blocked read, so this is how soon one is noticed.
  static constexpr std::chrono::milliseconds block_time{1000};

  /// A watch that follows the last by up to `linger` is not late.
  explicit Watch(Clock::duration linger) : linger_(linger) {}

  struct Place {
    std::string_view key;
    redis::Slot slot;
    EntryId after;
  };

  /// Whether a watch of so many streams waits for `due`, so that pages are asked for without one.
  [[nodiscard]] bool is_paced(std::size_t streams) const;
  [[nodiscard]] Clock::time_point due() const { return due_; }

  /// `hurried` says that what follows it in the request must not wait.
  void ask(redis::Request& request, std::span<Place> places, bool hurried);

  enum class Outcome : std::uint8_t {
    done,
    refused,     ///< A key is no stream, or is moving. It tells nothing, and did not wait.
    cross_slot,  ///< From now on it goes by slot.
  };
  /// Calls `on_entry` with each stream's first new entry. Throws if Redis has refused otherwise.
  Outcome read(redis::ReplyReader& replies,
               const std::function<void(std::string_view key, EntryId id)>& on_entry);

  void note_outage() { lapsed_at_ = Clock::now(); }
  /// Whether one watch has followed another since then, as they should. An entry that is deleted
  /// before the next one is missed all the same.
  [[nodiscard]] bool unbroken_since(Clock::time_point time) const { return lapsed_at_ <= time; }

 private:
  Clock::duration linger_;
  bool by_slot_ = false;
  /// How many reads the last watch had.
  std::size_t reads_ = 0;
  Clock::time_point asked_at_;
  std::optional<Clock::time_point> answered_at_;
  Clock::time_point due_;
  Clock::time_point lapsed_at_;
};

}  // namespace fanhub::stream
