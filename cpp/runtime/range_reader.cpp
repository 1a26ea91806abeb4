#include "runtime/range_reader.hpp"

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

RangeReader::Lane::Lane(Excursion& excursion, std::size_t index)
    : stream(index),
      pages(excursion.connection(), excursion.settings.hub.streams),
      timer(excursion.executor()) {}

RangeReader::RangeReader(Excursion& excursion, const Query& query,
                         std::function<void(const Record&)> on_record)
    : excursion_(excursion), on_record_(std::move(on_record)), left_(query.limit) {
  for (std::size_t stream = 0; stream < query.since.size(); ++stream) {
    Lane& lane = lanes_.emplace_back(excursion, stream);
    lane.cursor.mark = query.since[stream].value_or(Mark{.id = {}, .basis = Mark::Basis::oldest});
    lane.until = query.until[stream].value_or(Mark{.id = last_possible_id}).id;
  }
}

void RangeReader::read() {
  if (left_ == 0) return;
  for (Lane& lane : lanes_) ask(lane);
  excursion_.run();
}

void RangeReader::ask(Lane& lane) {
  lane.asked = true;
  const std::array wants{stream::Want{.stream = lane.stream,
                                      .after = lane.cursor.mark.id,
                                      .count = lane.size.count(lanes_.size())}};
  redis::Request request;
  lane.pages.ask(request.commands, wants);
  request.on_replies = [this, &lane, wants](redis::Walker replies) {
    if (excursion_.ended()) return;
    const auto pages = lane.pages.read(replies, wants);
    lane.asked = false;
    excursion_.note_answer();
    if (!pages.empty()) {
      lane.size.observe(pages.front(), lane.cursor.mark.count);
      take(lane, pages.front());
    }
    merge();
  };
  request.on_error = [this, &lane](const Error& error) {
    lane.asked = true;
    lane.size.observe(error);
    excursion_.retry(error, lane.timer, [this, &lane] { ask(lane); });
  };
  excursion_.connection().send(std::move(request));
}

void RangeReader::take(Lane& lane, const Page& page) {
  const std::span<const Entry> entries = advance(lane, page);
  note_progress(entries.size());
  const bool alone = lanes_.size() == 1;
  // Redis prepares the next page while this one is decoded.
  if (alone && !lane.ended && left_ > entries.size()) ask(lane);
  lane.waiting.clear();
  lane.taken = 0;
  for (const Entry& entry : entries) {
    const auto record = excursion_.open(entry, lane.stream);
    if (!record) continue;
    if (!alone) {
      pack(lane.waiting, *record);
      continue;
    }
    emit(*record);
    if (excursion_.ended()) return;
  }
}

std::span<const Entry> RangeReader::advance(Lane& lane, const Page& page) {
  if (!lane.origin) {
    if (!page.info.exists) {
      excursion_.doubt(lane.stream, "absent", "does not exist");
      lane.ended = true;
      return {};
    }
    // What is added from now on is not in the range, and what was deleted before never was. But
    // whoever gives a position has had the rest of the stream whole, and is told.
    lane.until = std::min(lane.until, page.info.last);
    if (!lane.cursor.mark.counted()) lane.cursor.excused = page.info.deleted;
  }
  const Verdict verdict = judge(lane.cursor, page);
  if (verdict.holes && verdict.gap) {
    excursion_.doubt(lane.stream, "holes",
                     "has been trimmed between entries that are left, so the table may lack some "
                     "after " +
                         describe(verdict.gap->after()));
  } else if (verdict.gap && (verdict.rewound || lane.cursor.mark.id < lane.until)) {
    report(lane, *verdict.gap, page.info);
  }
  if (verdict.late || (!verdict.rewound && page.info.last < lane.until)) {
    excursion_.doubt(lane.stream, "late",
                     "ends at " + describe(page.info.last) +
                         " on this server, which lacks later entries that have been read");
  }
  if (!lane.origin) lane.origin = page.entries.empty() ? lane.until : page.entries.front().id();
  lane.cursor = verdict.next;
  lane.ended = verdict.rewound || page.at_end || page.reach() >= lane.until;
  return page.entries.first(verdict.rewound ? 0 : page.count_through(lane.until));
}

void RangeReader::report(const Lane& lane, const Gap& gap, const StreamInfo& info) {
  const std::string oldest =
      info.length == 0 ? "it is empty now" : "its oldest entry is from " + describe(info.first);
  if (lane.origin) {
    excursion_.doubt(lane.stream, "overtaken",
                     "changed while it was read, so the table may lack entries after " +
                         describe(gap.since.id) + ": " + std::string(gap.explanation()) + "; " +
                         oldest);
  } else if (gap.cause == Gap::Cause::deleted) {
    excursion_.doubt(lane.stream, "deleted", "lacks entries after since, which have been deleted");
  } else if (gap.cause == Gap::Cause::reset) {
    excursion_.doubt(lane.stream, "reset",
                     "has never been where since says, so it may have been deleted, flushed or "
                     "restored; " +
                         oldest);
  } else {
    excursion_.doubt(lane.stream, "trimmed",
                     "has been trimmed, and does not go back as far as was asked: " + oldest);
  }
}

void RangeReader::merge() {
  while (!excursion_.ended()) {
    // No stream can still bring a record at or before the horizon.
    EntryId horizon = last_possible_id;
    Lane* first = nullptr;
    EntryId least;
    for (Lane& lane : lanes_) {
      if (lane.has_waiting()) {
        const EntryId id = Packed(lane.waiting.data() + lane.taken).id();
        if (first == nullptr || id < least) std::tie(first, least) = std::pair(&lane, id);
      } else if (!lane.ended) {
        horizon = std::min(horizon, lane.cursor.mark.id);
      }
    }
    if (first == nullptr || least > horizon) break;
    const Packed packed(first->waiting.data() + first->taken);
    first->taken += packed.size();
    emit(packed.unpack(fields_));
  }
  if (std::ranges::all_of(lanes_, &Lane::ended)) excursion_.end();
  for (Lane& lane : lanes_) {
    if (!excursion_.ended() && !lane.ended && !lane.asked && !lane.has_waiting()) ask(lane);
  }
}

void RangeReader::emit(const Record& record) {
  on_record_(record);
  if (--left_ == 0) excursion_.end();
}

void RangeReader::note_progress(std::size_t entries) {
  double share = 0;
  for (const Lane& lane : lanes_) {
    if (lane.ended) {
      share += 1;
    } else if (lane.origin && lane.until.ms > lane.origin->ms) {
      share += static_cast<double>(lane.cursor.mark.id.ms - lane.origin->ms) /
               static_cast<double>(lane.until.ms - lane.origin->ms);
    }
  }
  excursion_.reading.share_read = share / static_cast<double>(lanes_.size());
  excursion_.reading.entries_read += static_cast<std::int64_t>(entries);
}

}  // namespace fanhub
