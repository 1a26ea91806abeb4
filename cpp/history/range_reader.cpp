#include "history/range_reader.hpp"

#include <utility>

namespace fanhub {

RangeReader::WaitingPage::WaitingPage(std::span<const Entry> given, std::int64_t count_before)
    : base(count_before) {
  std::size_t count = 0;
  for (const Entry& entry : given) count += entry.words.size();
  words.reserve(count);
  entries.reserve(given.size());
  for (const Entry& entry : given) {
    for (const std::string_view word : entry.words) words.push_back(text.keep(word));
    entries.push_back({.id_text = text.keep(entry.id_text),
                       .words = std::span(words).last(entry.words.size()),
                       .size = entry.size});
  }
}

RangeReader::RangeReader(HistorySession& session, std::span<StreamRange> streams, Client client)
    : session_(session), client_(std::move(client)), share_before_(session.channel.share_read) {
  scans_.reserve(streams.size());
  for (StreamRange& stream : streams) {
    heads_.push({.id = stream.cursor.mark.id, .lacks_entry = true, .scan = scans_.size()});
    scans_.push_back({.stream = stream});
  }
}

bool RangeReader::read() {
  if (scans_.empty()) return true;
  for (StreamScan& scan : scans_) ask(scan);
  session_.run();
  return !stopped_;
}

void RangeReader::ask(StreamScan& scan) {
  if (session_.ended() || scan.ended || scan.waiting.size() > 1 || std::exchange(scan.asked, true))
    return;
  const Mark& mark = scan.stream.cursor.mark;
  const HistorySource::Want want{
      .key = scan.stream.key, .after = mark.id, .passed = mark.count, .streams = scans_.size()};
  session_.source().read(want, [this, &scan](const Page& page) {
    scan.asked = false;
    take(scan, page);
    merge();
    ask(scan);
  });
}

void RangeReader::take(StreamScan& scan, const Page& page) {
  const auto [entries, base] = advance(scan, page);
  note_progress(scan, entries.size());
  if (scans_.size() > 1) {
    if (!entries.empty()) scan.waiting.emplace_back(entries, base);
    return;
  }
  // Redis prepares the next page while this one is decoded.
  if (session_.query.limit > entries.size()) ask(scan);
  for (std::size_t i = 0; i < entries.size() && !stopped_; ++i) emit(scan, entries[i], base, i);
}

std::pair<std::span<const Entry>, std::int64_t> RangeReader::advance(StreamScan& scan,
                                                                     const Page& page) const {
  StreamRange& stream = scan.stream;
  Cursor& cursor = stream.cursor;
  stream.info = page.info;
  if (!scan.origin) {
    if (!page.info.exists && !(stream.follows_resets && cursor.mark.id)) {
      scan.ended = true;
      return {};
    }
    // What is added from now on is not in the range, and what was deleted before never was. But
    // whoever gives a position has had the rest of the stream whole, and is told.
    scan.until = std::min(stream.range.last_entry(), page.info.last);
    if (!cursor.mark.counted()) cursor.deletions_reported_through = page.info.deleted;
  }
  Continuity continuity = check_continuity(cursor, page);
  continuity.late = continuity.late || (!continuity.rewound && page.info.last < scan.until);
  if (continuity.gap || continuity.late) {
    if (!continuity.holes && !continuity.rewound && cursor.mark.id >= scan.until)
      continuity.gap.reset();
    client_.on_doubt(stream, continuity, !scan.origin);
  }
  // A gap past the range is left to be found by a reading that goes on from here.
  if (!continuity.rewound && cursor.mark.id >= scan.until) {
    scan.ended = true;
    return {};
  }
  cursor = continuity.next;
  if (continuity.rewound) {
    scan.origin.reset();
    scan.ended = !stream.follows_resets;
    return {};
  }
  if (!scan.origin) scan.origin = page.entries.empty() ? scan.until : page.entries.front().id();
  scan.ended = page.at_end || page.scanned_through() >= scan.until;
  const std::size_t count = page.count_through(scan.until);
  if (count < page.entries.size()) {
    const bool counted = continuity.base != unknown_count;
    cursor.mark = Mark::before({.entry = page.entries[count].id()},
                               counted ? continuity.base + std::int64_t(count) + 1 : unknown_count);
  }
  return {page.entries.first(count), continuity.base};
}

std::optional<RangeReader::Head> RangeReader::head_of(std::size_t index) const {
  const StreamScan& scan = scans_[index];
  if (!scan.waiting.empty()) {
    const WaitingPage& page = scan.waiting.front();
    return Head{.id = page.entries[page.taken].id(), .lacks_entry = false, .scan = index};
  }
  if (scan.ended) return std::nullopt;
  return Head{.id = scan.stream.cursor.mark.id, .lacks_entry = true, .scan = index};
}

void RangeReader::merge() {
  while (!session_.ended() && !heads_.empty()) {
    const Head least = heads_.top();
    if (head_of(least.scan) == least) {
      if (least.lacks_entry) return;
      StreamScan& scan = scans_[least.scan];
      WaitingPage& page = scan.waiting.front();
      emit(scan, page.entries[page.taken], page.base, page.taken);
      if (++page.taken == page.entries.size()) {
        scan.waiting.pop_front();
        ask(scan);
      }
    }
    heads_.pop();
    if (const auto head = head_of(least.scan)) heads_.push(*head);
  }
  session_.end();
}

void RangeReader::emit(const StreamScan& scan, const Entry& entry, std::int64_t base,
                       std::size_t index) {
  const std::int64_t count = base == unknown_count ? base : base + std::int64_t(index) + 1;
  stopped_ = !client_.on_entry(scan.stream, entry, count);
  if (stopped_) session_.end();
}

void RangeReader::note_progress(StreamScan& scan, std::size_t entries) {
  double share = scan.ended ? 1 : 0;
  if (!scan.ended && scan.origin && scan.until.ms > scan.origin->ms) {
    share = static_cast<double>(scan.stream.cursor.mark.id.ms - scan.origin->ms) /
            static_cast<double>(scan.until.ms - scan.origin->ms);
  }
  shares_ += share - std::exchange(scan.share, share);
  session_.channel.share_read =
      share_before_ + ((1 - share_before_) * shares_ / static_cast<double>(scans_.size()));
  session_.channel.entries_read += static_cast<std::int64_t>(entries);
}

}  // namespace fanhub
