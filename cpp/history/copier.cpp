#include "history/copier.hpp"

#include <algorithm>
#include <utility>

#include "history/doubts.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

constexpr std::chrono::seconds longest_watch_pause(3);
constexpr std::chrono::microseconds time_for_a_stream(100);
constexpr std::size_t most_warnings = 5;

EntryId id_of_now() { return {.ms = static_cast<std::uint64_t>(now() / millisecond)}; }

}  // namespace

Copier::Copier(HistorySettings settings, const archive::Manifest* newest)
    : settings_(std::move(settings)),
      rows_(settings_.hub.layout),
      manifest_(newest != nullptr ? newest->successor() : archive::Manifest()),
      is_new_archive_(newest == nullptr) {
  manifest_.topic_options = archive::topic_options_of(settings_.hub.layout);
  for (const auto& [key, stream] : manifest_.streams) states_[key].cursor.mark = stream.mark;
}

bool Copier::read() try {
  if (rows_.full()) return false;
  const auto began = Clock::now();
  if (!session_)
    session_.emplace(settings_, everything_, HistorySession::Typing::as_written, channel_);
  HistorySession& session = *session_;
  session.throw_if_cancelled();
  const std::vector<std::string> keys = session.find_streams();
  table::Table unread;
  session.add_warnings(unread);
  if (settings_.hub.streams.prefix) end_others(session, keys);

  std::vector<StreamRange> streams = ranges_of(keys);
  const auto doubts = [this](auto& stream, auto& continuity, bool) {
    on_doubt(stream, continuity);
  };
  const bool is_level =
      RangeReader(session, streams,
                  {.on_entry = std::bind_front(&Copier::add, this), .on_doubt = doubts})
          .read();
  for (const StreamRange& stream : streams) {
    horizon_ms_ = std::max(horizon_ms_, stream.info.last.ms);
    if (is_level) note_end(stream);
  }
  if (is_level) {
    level_at_ = Clock::now();
    // A read that has waited out an outage must not excuse the next one.
    read_time_ = std::min<Clock::duration>(*level_at_ - began, keys.size() * time_for_a_stream);
  }
  return is_level;
} catch (...) {
  session_.reset();
  throw;
}

std::vector<StreamRange> Copier::ranges_of(const std::vector<std::string>& keys) {
  Range range;
  if (!settings_.hub.streams.only_one()) {
    range.until.id = {.ms = horizon_ms_, .sequence = last_possible_id.sequence};
  }
  std::vector<StreamRange> streams;
  streams.reserve(keys.size());
  for (const std::string& key : keys) {
    const State fresh{.cursor = {.mark = Mark::origin()}};
    manifest_.streams[key].ended = false;
    streams.push_back({.key = key,
                       .range = range,
                       .cursor = states_.try_emplace(key, fresh).first->second.cursor,
                       .follows_resets = true});
  }
  return streams;
}

void Copier::end_others(const HistorySession& session, const std::vector<std::string>& keys) {
  for (auto& [key, stream] : manifest_.streams) {
    if (stream.ended || !session.reads(key) || std::ranges::binary_search(keys, key)) continue;
    if (!was_watching() && settings_.address) add_gap(key, stream.mark.id, id_of_now(), "unsure");
    // Until a file says that it has ended, readers must doubt that they have all of it.
    stream.ended = has_endings_ = true;
    stream.mark = Mark::origin();
    states_.erase(key);
  }
}

bool Copier::add(const StreamRange& stream, const Entry& entry, std::int64_t count) {
  const EntryId id = entry.id();
  archive::Manifest::Stream& item = manifest_.streams.find(stream.key)->second;
  if (entries_ > 0 && (rows_.full() || archive::day_of(id) != manifest_.day || id <= item.last))
    return false;
  if (entry.words.empty()) {
    add_gap(stream.key, id.previous(), id, "too_large");
  } else {
    manifest_.day = archive::day_of(id);
    if (!item.first) item.first = id;
    item.last = id;
    ++entries_;
    if (!rows_.add(entry, stream.key) && rejected_++ == 0) {
      warnings_.push_back(
          "entries that do not fit the hub's options are archived with no topic, such as " +
          id.text() + ": " + rows_.problem());
    }
  }
  item.mark = {.id = id, .count = count};
  State& state = states_.find(stream.key)->second;
  state.cursor = {.mark = item.mark,
                  .deletions_reported_through = stream.cursor.deletions_reported_through};
  ++state.entries;
  return true;
}

void Copier::on_doubt(const StreamRange& stream, const Continuity& continuity) {
  if (!continuity.gap) return;
  const Gap& gap = *continuity.gap;
  const StreamInfo& info = stream.info;
  const EntryId before_first = info.length > 0 ? info.first.previous() : info.last;
  if (gap.cause == Gap::Cause::reset) {
    const bool is_expected = !settings_.address || (settings_.hub.streams.prefix && was_watching());
    const EntryId until = before_first > gap.after() ? before_first : id_of_now();
    if (!is_expected) add_gap(stream.key, gap.after(), until, gap.reason());
  } else if (is_new_archive_ && !gap.after() && !level_at_) {
    add_gap(stream.key, {}, before_first, archive::Manifest::earlier);
  } else {
    add_gap(stream.key, gap.after(), gap.until, gap.reason());
  }
}

void Copier::add_gap(const std::string& key, EntryId after, EntryId until,
                     std::string_view reason) {
  if (std::exchange(states_[key].last_gap, std::pair(after, until)) == std::pair(after, until))
    return;
  manifest_.streams[key].gaps.push_back(
      {.after = after, .until = until, .reason = std::string(reason)});
  if (reason == archive::Manifest::earlier) return;
  if (entries_ == 0) manifest_.day = std::max(manifest_.day, archive::day_of(after));
  ++gaps_;
  if (warnings_.size() < most_warnings) {
    warnings_.push_back("the stream " + quote(key) + ' ' +
                        doubt_in_archive(key, after, until, reason).predicate);
  }
}

void Copier::note_end(const StreamRange& stream) {
  State& state = states_.at(stream.key);
  state.cursor = stream.cursor;
  state.last_gap.reset();
  manifest_.streams.at(stream.key).mark = stream.cursor.mark;
  const StreamInfo& info = stream.info;
  const bool is_trimmed = !info.counted() || info.removed() > 0;
  nearly_trimmed_ = nearly_trimmed_ || (is_trimmed && 4 * state.entries > info.length);
}

bool Copier::was_watching() const {
  return level_at_ && Clock::now() - *level_at_ < longest_watch_pause + (6 * read_time_);
}

std::pair<table::Table, archive::Manifest> Copier::take() {
  table::Table table = rows_.take();
  table.warnings = std::exchange(warnings_, {});
  for (auto& [key, state] : states_) state.entries = 0;
  entries_ = gaps_ = rejected_ = 0;
  nearly_trimmed_ = has_endings_ = false;
  return {std::move(table), std::exchange(manifest_, manifest_.successor())};
}

}  // namespace fanhub
