#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/error.hpp"
#include "record/entry.hpp"

namespace fanhub::stream {

/// How many entries to ask for. Redis limits a reply by entries alone, and builds all of it before
/// sending any, so the count starts low and rises as far as what is known of their sizes allows.
class PageSize {
 public:
  /// What is known of the entries that have not been read.
  struct Outlook {
    std::int64_t entries = 0;
    /// The size of the one at the far end.
    std::size_t far_bytes = 0;
    /// Nobody is waiting, so pages may stay small all the way if there are large entries anywhere.
    bool unhurried = false;
  };

  /// `streams` is the number of pages that will be asked for together.
  [[nodiscard]] std::size_t count(std::size_t streams = 1) const;

  /// The next page follows `after`. If there are large entries anywhere, what the last page showed
  /// holds only where that ended.
  void move_to(EntryId after);
  /// Time will pass before the next page, and anything may be added meanwhile.
  void forget();
  /// For entries that came without their stream's state.
  void observe(std::span<const Entry> entries, bool at_end);
  void observe(std::span<const Entry> entries, const StreamInfo& info, const Outlook& outlook);
  /// `passed` is the number of entries ever added through the page's `after`, if that is known.
  /// Returns whether the page was a first guess that could have been much larger.
  bool observe(const Page& page, std::int64_t passed);
  /// A request has failed. Redis drops a client whose reply is too large, and says nothing.
  void observe(const Error& error);

 private:
  static constexpr std::size_t fewest = 16;
  static constexpr std::size_t most = 10'000;
  static constexpr std::size_t most_bytes = std::size_t{2} << 20;

  std::size_t wanted_ = fewest;
  std::size_t entry_bytes_ = 1;
  double stored_bytes_ = 0;
  EntryId scanned_through_;
  /// The stream is not known to be free of large entries.
  bool cautious_ = true;
  /// The stream's stats when it was last read to its end. Only what has come since is unread.
  struct End {
    std::int64_t added;
    std::int64_t blocks;
  };
  std::optional<End> end_;
  /// These two fall after a failure. The first recovers quickly, and the second slowly.
  std::size_t ceiling_ = most;
  std::size_t target_bytes_ = most_bytes;
};

}  // namespace fanhub::stream
