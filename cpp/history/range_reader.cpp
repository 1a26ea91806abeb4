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

RangeReader::StreamScan::StreamScan(HistorySession& session, std::size_t index)
    : stream(index),
      pages(session.connection(), session.settings.hub.streams),
      timer(session.executor()) {}

RangeReader::RangeReader(HistorySession& session, const Query& query,
                         std::function<void(const Record&)> on_record)
    : session_(session), on_record_(std::move(on_record)), left_(query.limit) {
  for (std::size_t stream = 0; stream < query.since.size(); ++stream) {
    StreamScan& scan = scans_.emplace_back(session, stream);
    scan.cursor.mark = query.since[stream].value_or(Mark{.id = {}, .basis = Mark::Basis::oldest});
    scan.since_mark = scan.cursor.mark;
    scan.until_mark = query.until[stream].value_or(Mark{.id = last_possible_id});
    scan.until = scan.until_mark.records > 0 ? scan.until_mark.id.next() : scan.until_mark.id;
  }
}

void RangeReader::read() {
  if (left_ == 0) return;
  for (StreamScan& scan : scans_) ask(scan);
  session_.run();
}

void RangeReader::ask(StreamScan& scan) {
  scan.asked = true;
  const std::array queries{stream::PageQuery{.stream = scan.stream,
                                             .after = scan.cursor.mark.id,
                                             .count = scan.size.count(scans_.size())}};
  redis::Request request;
  scan.pages.ask(request.commands, queries);
  request.on_replies = [this, &scan, queries](redis::ReplyReader replies) {
    if (session_.ended()) return;
    const auto pages = scan.pages.read(replies, queries);
    scan.asked = false;
    session_.note_answer();
    if (!pages.empty()) {
      scan.size.observe(pages.front(), scan.cursor.mark.count);
      take(scan, pages.front());
    }
    merge();
  };
  request.on_error = [this, &scan](const Error& error) {
    scan.asked = true;
    scan.size.observe(error);
    session_.retry(error, scan.timer, [this, &scan] { ask(scan); });
  };
  session_.connection().send(std::move(request));
}

void RangeReader::take(StreamScan& scan, const Page& page) {
  const std::span<const Entry> entries = advance(scan, page);
  note_progress(entries.size());
  const bool alone = scans_.size() == 1;
  // Redis prepares the next page while this one is decoded.
  if (alone && !scan.ended && left_ > entries.size()) ask(scan);
  scan.waiting.clear();
  scan.taken = 0;
  for (const Entry& entry : entries) {
    session_.decode(entry, scan.stream, [&](const Record& record) {
      const RecordId id = record.record_id();
      if (session_.ended() || scan.since_mark.has_passed(id) || !scan.until_mark.has_passed(id))
        return;
      if (alone) {
        emit(record);
      } else {
        pack(scan.waiting, record);
      }
    });
    if (session_.ended()) return;
  }
}

std::span<const Entry> RangeReader::advance(StreamScan& scan, const Page& page) {
  if (!scan.origin) {
    if (!page.info.exists) {
      session_.note_absent(scan.stream);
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
    session_.warn(scan.stream, "holes",
                  "has been trimmed between entries that are left, so the table may lack some "
                  "after " +
                      describe(continuity.gap->after()));
  } else if (continuity.gap && (continuity.rewound || scan.cursor.mark.id < scan.until)) {
    report(scan, *continuity.gap, page.info);
  }
  if (continuity.late || (!continuity.rewound && page.info.last < scan.until)) {
    session_.warn(scan.stream, "late",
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
    session_.warn(scan.stream, "overtaken",
                  "changed while it was read, so the table may lack entries after " +
                      describe(gap.since.id) + ": " + std::string(gap.explanation()) + "; " +
                      oldest);
  } else if (gap.cause == Gap::Cause::deleted) {
    session_.warn(scan.stream, "deleted", "lacks entries after since, which have been deleted");
  } else if (gap.cause == Gap::Cause::reset) {
    session_.warn(scan.stream, "reset",
                  "has never been where since says, so it may have been deleted, flushed or "
                  "restored; " +
                      oldest);
  } else {
    session_.warn(scan.stream, "trimmed",
                  "has been trimmed, and does not go back as far as was asked: " + oldest);
  }
}

void RangeReader::merge() {
  while (!session_.ended()) {
    // No stream can still bring a record at or before the horizon.
    EntryId horizon = last_possible_id;
    StreamScan* first = nullptr;
    EntryId least;
    for (StreamScan& scan : scans_) {
      if (scan.has_waiting()) {
        const EntryId id = Packed(scan.waiting.data() + scan.taken).id();
        if (first == nullptr || id < least) std::tie(first, least) = std::pair(&scan, id);
      } else if (!scan.ended) {
        horizon = std::min(horizon, scan.cursor.mark.id);
      }
    }
    if (first == nullptr || least > horizon) break;
    const Packed packed(first->waiting.data() + first->taken);
    first->taken += packed.size();
    emit(packed.unpack(fields_));
  }
  if (std::ranges::all_of(scans_, &StreamScan::ended)) session_.end();
  for (StreamScan& scan : scans_) {
    if (!session_.ended() && !scan.ended && !scan.asked && !scan.has_waiting()) ask(scan);
  }
}

void RangeReader::emit(const Record& record) {
  on_record_(record);
  if (--left_ == 0) session_.end();
}

void RangeReader::note_progress(std::size_t entries) {
  double share = 0;
  for (const StreamScan& scan : scans_) {
    if (scan.ended) {
      share += 1;
    } else if (scan.origin && scan.until.ms > scan.origin->ms) {
      share += static_cast<double>(scan.cursor.mark.id.ms - scan.origin->ms) /
               static_cast<double>(scan.until.ms - scan.origin->ms);
    }
  }
  session_.channel.share_read = share / static_cast<double>(scans_.size());
  session_.channel.entries_read += static_cast<std::int64_t>(entries);
}

}  // namespace fanhub
