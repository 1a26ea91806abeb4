#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "groups/ack_tracker.hpp"
#include "groups/consumer_context.hpp"
#include "groups/key_reader.hpp"
#include "groups/progress.hpp"
#include "stream/page_size.hpp"

namespace fanhub {

/// Puts a group's dead letters into a consumer's queue, and removes each from Redis once it is
/// done. One that fails again stays where it is.
///
/// A pipe's go in rounds. It gathers each key's newest letter, and then searches the stream from
/// the oldest of them on, for entries that supersede them.
class Redrive {
 public:
  /// What the consumers of one worker have done for one call. It is answered when they all let go.
  struct Call {
    /// A pipe also writes the letters that may have been superseded by entries that are gone.
    bool force = false;
    std::int64_t given = 0;
    /// Whether any of them could act. A pipe needs its lease for that.
    bool taken = false;
    /// Consumers that are still working on it.
    int unfinished = 0;
    std::optional<Error> error;
  };

  Redrive(const ConsumerContext& context, const Progress& progress);

  void add(std::shared_ptr<Call> call);
  /// As for AckTracker.
  void extend(queue::Time until) { tracker_.extend(until); }
  /// Removes the letters that are done, and reads on if there is room.
  void advance();
  /// Fails the calls that are left.
  void stop(const Error& why);
  /// Removes the letters that are done, and holds `until_done` until Redis has answered.
  void remove_done(const std::shared_ptr<void>& until_done);
  [[nodiscard]] bool idle() const { return calls_.empty() && in_hand_.empty(); }

 private:
  /// The letters of one entry. A crash can write one twice.
  struct Letters {
    std::size_t hash = 0;
    std::vector<EntryId> ids;
  };
  /// A record of a letter.
  struct Candidate {
    EntryId id;
    std::unique_ptr<queue::Delivery> delivery;
    bool in_stream = false;
  };
  /// The state of the first call.
  struct Pass {
    /// The last letter that has been read, and the last that there was at the start.
    EntryId after;
    std::optional<EntryId> last;
    bool read_all = false;
    /// The round's letters, by key.
    std::map<std::string, Candidate, std::less<>> round;
    /// Where the search of the stream stands.
    std::optional<EntryId> searched;
    stream::PageSize letter_size;
    stream::PageSize entry_size;
    std::int64_t superseded = 0;
    std::int64_t unproven = 0;
    std::int64_t unreadable = 0;
  };

  void step();
  void scan(const std::string& key, EntryId after, std::size_t count,
            std::function<void(const Page&)> on_page);
  void on_letters(const Page& page);
  void gather(const Entry& letter);
  void supersede(const Candidate& candidate);
  /// Leaves an entry's letters where they are.
  void abandon(EntryId id);
  void search();
  void on_entries(const Page& page);
  /// Puts the round into the queue. For a pipe, `info` is of the stream that has been searched.
  void give(const StreamInfo* info);
  /// Forgets an entry's letters, and with `done` has them removed.
  void release(EntryId id, bool done);
  void end_pass();

  const ConsumerContext& context_;
  const Progress& progress_;
  KeyReader reader_;
  JsonReader notes_;
  AckTracker tracker_;
  std::deque<std::shared_ptr<Call>> calls_;
  Pass pass_;
  bool reading_ = false;
  /// By the entry's id.
  std::map<EntryId, Letters> letters_;
  /// The ids of those letters, and of those that are being removed.
  std::set<EntryId> in_hand_;
  std::vector<EntryId> done_;
  Clock::time_point remove_at_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace fanhub
