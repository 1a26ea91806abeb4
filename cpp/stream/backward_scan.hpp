#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "record/entry.hpp"
#include "redis/commands.hpp"
#include "redis/replies.hpp"
#include "stream/page_size.hpp"

namespace fanhub::stream {

/// The state of reading a stream backwards, a page at a time. It does no I/O.
class BackwardScan {
 public:
  /// `from` is the newest entry to read, and `limit` the most to read in all.
  BackwardScan(std::string key, EntryId from, std::size_t limit)
      : key_(std::move(key)), from_(from), left_(limit) {}

  void ask(redis::Commands& commands, std::size_t most) const;
  /// The entries, newest first. They last until the next call, and no longer than the replies.
  /// `unhurried` is as in PageSize::Outlook.
  std::span<const Entry> read(redis::ReplyReader& replies, bool unhurried);
  void fail(const Error& error) { size_.observe(error); }

  [[nodiscard]] bool done() const { return !from_ || left_ == 0; }
  /// The stream as it was at the first page.
  [[nodiscard]] StreamInfo info() const { return info_.value_or(StreamInfo{}); }
  /// An estimate of how much has been read, from 0 to 1.
  [[nodiscard]] double share() const;

 private:
  std::string key_;
  EntryId from_;
  std::size_t left_;
  std::int64_t read_ = 0;
  std::optional<StreamInfo> info_;
  PageSize size_;
  std::vector<Entry> entries_;
};

}  // namespace fanhub::stream
