#include "history/range_reader.hpp"

#include <array>
#include <ctime>
#include <utility>

#include "record/packed.hpp"

namespace fanhub {
namespace {

std::string describe(EntryId id) {
  const auto seconds = static_cast<std::time_t>(id.ms / 1000);
  std::tm parts{};
  std::array<char, 64> text{};
  if (::gmtime_r(&seconds, &parts) == nullptr) return id.text();
  const std::size_t size = std::strftime(text.data(), text.size(), "%F %T UTC", &parts);
  return std::string(text.data(), size) + " (" + id.text() + ')';
}

}  // namespace

RangeReader::RangeReader(HistorySession& session, const Query& query,
                         std::function<void(const Record&)> on_record)
    : session_(session), on_record_(std::move(on_record)), left_(query.limit) {
  for (std::string& key : session.find_streams()) {
    const Mark since = query.since.in(key).value_or(Mark{.id = {}, .basis = Mark::Basis::oldest});
    const Mark until = query.until.in(key).value_or(Mark{.id = last_possible_id});
    heads_.push({.id = since.id, .lacks_record = true, .scan = scans_.size()});
    scans_.push_back({.key = std::move(key),
                      .cursor = {.mark = since},
                      .since_mark = since,
                      .until_mark = until,
                      .until = until.records > 0 ? until.id.next() : until.id});
  }
  const HubSettings& hub = session.settings.hub;
  if (hub.streams.prefix && (!hub.keys_are_topics() || query.topics.is_everything()))
    warn_of_ended(query.since);
}

void RangeReader::warn_of_ended(const Start& since) {
  const auto found = std::ranges::count_if(
      scans_, [&](const StreamScan& scan) { return since.marks.contains(tag_of(scan.key)); });
  if (const auto ended = std::ssize(since.marks) - found; ended > 0) {
    session_.warn(std::to_string(ended) +
                  " of the streams in since have gone, so the table may lack their last entries");
  }
}

void RangeReader::read() {
  if (left_ == 0 || scans_.empty()) return;
  for (StreamScan& scan : scans_) ask(scan);
  session_.run();
}

void RangeReader::ask(StreamScan& scan) {
  if (session_.ended() || scan.ended || scan.waiting.size() > 1 || std::exchange(scan.asked, true))
    return;
  const HistorySource::Want want{.key = scan.key,
                                 .after = scan.cursor.mark.id,
                                 .passed = scan.cursor.mark.count,
                                 .streams = scans_.size()};
  session_.source().read(want, [this, &scan](const Page& page) {
    scan.asked = false;
    take(scan, page);
    merge();
    ask(scan);
  });
}

void RangeReader::take(StreamScan& scan, const Page& page) {
  const std::span<const Entry> entries = advance(scan, page);
  note_progress(scan, entries.size());
  const bool alone = scans_.size() == 1;
  // Redis prepares the next page while this one is decoded.
  if (alone && left_ > entries.size()) ask(scan);

  Bytes packed;
  for (const Entry& entry : entries) {
    session_.decode(entry, scan.key, [&](const Record& record) {
      const RecordId id = record.record_id();
      if (session_.ended() || scan.since_mark.has_passed(id) || !scan.until_mark.has_passed(id))
        return;
      if (alone) {
        emit(record);
      } else {
        pack(packed, record);
      }
    });
    if (session_.ended()) return;
  }
  if (packed.size() > 0) scan.waiting.push_back(std::move(packed));
}

std::span<const Entry> RangeReader::advance(StreamScan& scan, const Page& page) {
  if (!scan.origin) {
    if (!page.info.exists) {
      session_.note_absent(scan.key);
      scan.ended = true;
      return {};
    }
    // What is added from now on is not in the range, and what was deleted before never was. But
    // whoever gives a position has had the rest of the stream whole, and is told.
    scan.until = std::min(scan.until, page.info.last);
    if (!scan.cursor.mark.counted()) scan.cursor.deletions_reported_through = page.info.deleted;
  }
  const Continuity continuity = check_continuity(scan.cursor, page);
  if (continuity.holes && continuity.gap) {
    session_.warn(scan.key, "holes",
                  "has been trimmed between entries that are left, so the table may lack some "
                  "after " +
                      describe(continuity.gap->after()));
  } else if (continuity.gap && (continuity.rewound || scan.cursor.mark.id < scan.until)) {
    report(scan, *continuity.gap, page.info);
  }
  if (continuity.late || (!continuity.rewound && page.info.last < scan.until)) {
    session_.warn(scan.key, "late",
                  "ends at " + describe(page.info.last) +
                      " on this server, which lacks later entries that have been read");
  }
  if (!scan.origin) scan.origin = page.entries.empty() ? scan.until : page.entries.front().id();
  scan.cursor = continuity.next;
  scan.ended = continuity.rewound || page.at_end || page.scanned_through() >= scan.until;
  return page.entries.first(continuity.rewound ? 0 : page.count_through(scan.until));
}

void RangeReader::report(const StreamScan& scan, const Gap& gap, const StreamInfo& info) {
  const std::string oldest =
      info.length == 0 ? "it is empty now" : "its oldest entry is from " + describe(info.first);
  if (scan.origin) {
    session_.warn(scan.key, "overtaken",
                  "changed while it was read, so the table may lack entries after " +
                      describe(gap.since.id) + ": " + std::string(gap.explanation()) + "; " +
                      oldest);
  } else if (gap.cause == Gap::Cause::deleted) {
    session_.warn(scan.key, "deleted", "lacks entries after since, which have been deleted");
  } else if (gap.cause == Gap::Cause::reset) {
    session_.warn(scan.key, "reset",
                  "has never been where since says, so it may have been deleted, flushed or "
                  "restored; " +
                      oldest);
  } else {
    session_.warn(scan.key, "trimmed",
                  "has been trimmed, and does not go back as far as was asked: " + oldest);
  }
}

std::optional<RangeReader::Head> RangeReader::head_of(std::size_t index) const {
  const StreamScan& scan = scans_[index];
  if (!scan.waiting.empty()) {
    const Packed next(scan.waiting.front().view().data() + scan.taken);
    return Head{.id = next.id(), .lacks_record = false, .scan = index};
  }
  if (scan.ended) return std::nullopt;
  return Head{.id = scan.cursor.mark.id, .lacks_record = true, .scan = index};
}

void RangeReader::merge() {
  while (!session_.ended() && !heads_.empty()) {
    const Head least = heads_.top();
    if (head_of(least.scan) == least) {
      if (least.lacks_record) return;
      StreamScan& scan = scans_[least.scan];
      const Packed packed(scan.waiting.front().data() + scan.taken);
      emit(packed.unpack(fields_));
      scan.taken += packed.size();
      if (scan.taken == scan.waiting.front().size()) {
        scan.waiting.pop_front();
        scan.taken = 0;
        ask(scan);
      }
    }
    heads_.pop();
    if (const auto head = head_of(least.scan)) heads_.push(*head);
  }
  session_.end();
}

void RangeReader::emit(const Record& record) {
  on_record_(record);
  if (--left_ == 0) session_.end();
}

void RangeReader::note_progress(StreamScan& scan, std::size_t entries) {
  double share = scan.ended ? 1 : 0;
  if (!scan.ended && scan.origin && scan.until.ms > scan.origin->ms) {
    share = static_cast<double>(scan.cursor.mark.id.ms - scan.origin->ms) /
            static_cast<double>(scan.until.ms - scan.origin->ms);
  }
  shares_ += share - std::exchange(scan.share, share);
  session_.channel.share_read = shares_ / static_cast<double>(scans_.size());
  session_.channel.entries_read += static_cast<std::int64_t>(entries);
}

}  // namespace fanhub
