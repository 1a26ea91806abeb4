#include "stream/backward_scan.hpp"

#include <algorithm>

#include "stream/pages.hpp"

namespace fanhub::stream {

void BackwardScan::ask(redis::Commands& commands, std::size_t most) const {
  if (!info_) commands.add({"XINFO", "STREAM", key_});
  commands.add({"XREVRANGE", key_, from_.text(), "-", "COUNT",
                std::to_string(std::min({size_.count(), left_, most}))});
}

std::span<const Entry> BackwardScan::read(redis::ReplyReader& replies, bool unhurried) {
  const StreamInfo info = info_ ? *info_ : read_info(replies, key_);
  entries_.clear();
  read_entries(replies, entries_);
  info_ = info;
  read_ += std::ssize(entries_);
  left_ -= entries_.size();
  const bool more = !entries_.empty() && entries_.back().id() > info.first;
  from_ = more ? entries_.back().id().previous() : EntryId{};
  size_.observe(
      entries_, info,
      {.entries = info.length - read_, .far_bytes = info.first_bytes, .unhurried = unhurried});
  return entries_;
}

double BackwardScan::share() const {
  if (done()) return 1;
  if (!info_) return 0;
  const auto read = static_cast<double>(read_);
  const double whole =
      std::min(static_cast<double>(info_->length), read + static_cast<double>(left_));
  return read / std::max(read, whole);
}

}  // namespace fanhub::stream
