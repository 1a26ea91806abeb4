#include "history/query_reader.hpp"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "history/archive_reader.hpp"
#include "history/range_reader.hpp"
#include "record/packed.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

/// The manifest that says where Redis takes over. Null if it has all.
ArchiveFeed::ManifestPtr newest_manifest(HistorySession& session) {
  if (!session.settings.archive) return nullptr;
  ArchiveFeed::ManifestPtr newest = session.settings.archive->newest();
  if (!newest) return nullptr;
  for (const auto& [key, stream] : newest->streams) {
    if (stream.mark.id && session.reads(key)) session.note_archived(key);
  }
  const auto is_read = [&](const auto& each) {
    return session.settings.hub.streams.contain(each.first);
  };
  if (!session.query.is_confined && !newest->streams.empty() &&
      std::ranges::none_of(newest->streams, is_read)) {
    session.warn("the archive has none of this hub's streams; it has others, such as " +
                 quote(newest->streams.begin()->first));
  }
  return newest;
}

/// Otherwise it is another life of the stream than the one whose expired files are asked for.
bool reaches_archive(const StreamRange& stream) {
  return stream.info.last >= stream.range.last_entry();
}

/// Each process begins the streams of memory:// anew, with nothing lost.
bool is_expected(const HistorySession& session, const Gap& gap) {
  return gap.cause == Gap::Cause::reset && !session.settings.address;
}

void warn_of(HistorySession& session, const Doubt& doubt) {
  session.warn(doubt.key, doubt.kind, doubt.predicate);
}

/// For streams of a prefix that are not among `keys`, and that no archiver has seen to their end.
void warn_of_unfinished(HistorySession& session, const std::vector<std::string>& keys,
                        const archive::Manifest& newest) {
  const std::set<std::string_view> found(keys.begin(), keys.end());
  for (const auto& [key, stream] : newest.streams) {
    if (stream.ended || !session.reads(key) || found.contains(key)) continue;
    if (stream.mark.id < session.query.range_in(key).last_entry())
      warn_of(session, doubt_at_seam(key, {.cause = Gap::Cause::reset, .since = stream.mark}, {}));
  }
}

/// For streams in `since` that are not among `keys`.
void warn_of_ended(HistorySession& session, const std::vector<std::string>& keys) {
  const Query& query = session.query;
  if (session.settings.hub.keys_are_topics() && !query.topics.is_everything()) return;
  const auto found = std::ranges::count_if(
      keys, [&](const std::string& key) { return query.since.marks.contains(tag_of(key)); });
  if (const auto ended = std::ssize(query.since.marks) - found; ended > 0) {
    session.warn(std::to_string(ended) +
                 " of the streams in since have gone, so the table may lack their last entries");
  }
}

/// The streams to read. It warns of those that have gone with entries that the table should have.
std::vector<std::string> find_remaining(HistorySession& session, const archive::Manifest* newest) {
  std::vector<std::string> keys = session.find_streams();
  if (!session.settings.hub.streams.prefix) return keys;
  if (!session.settings.archive) {
    warn_of_ended(session, keys);
  } else if (newest != nullptr && session.settings.address) {
    warn_of_unfinished(session, keys, *newest);
  }
  return keys;
}

class ForwardReading {
 public:
  ForwardReading(HistorySession& session, const OnRecord& on_record)
      : session_(session), on_record_(on_record), left_(session.query.limit) {}

  Position read() {
    if (left_ == 0 || (session_.settings.archive && !read_archive())) return {};
    newest_ = newest_manifest(session_);
    const std::vector<std::string> keys = find_remaining(session_, newest_.get());
    std::vector<StreamRange> streams;
    for (const std::string& key : keys) {
      const Range range = session_.query.range_in(key);
      const std::optional<Mark> seam = seam_in(newest_.get(), key, range);
      if (seam && seam->id >= range.last_entry()) continue;
      streams.push_back({.key = key,
                         .range = range,
                         .cursor = {.mark = seam.value_or(range.since)},
                         .follows_resets = seam.has_value()});
    }
    const auto on_entry = [this](const StreamRange& stream, const Entry& entry, std::int64_t) {
      return take(stream.key, stream.range, entry);
    };
    RangeReader(session_, streams,
                {.on_entry = on_entry, .on_doubt = std::bind_front(&ForwardReading::doubt, this)})
        .read();
    Position end;
    for (const StreamRange& stream : streams) {
      if (!stream.info.exists && !stream.follows_resets && left_ > 0 &&
          !doubted_.contains(stream.key))
        session_.note_absent(stream.key);
      end[tag_of(stream.key)] = stream.cursor.mark;
    }
    return end;
  }

 private:
  bool take(const std::string& key, const Range& range, const Entry& entry) {
    session_.decode(entry, key, [&](const Record& record) {
      if (left_ == 0 || !range.contains(record.record_id())) return;
      on_record_(record);
      if (--left_ == 0) last_ = record.id;
    });
    return left_ > 0;
  }

  bool read_archive() {
    // With a limit, the table may end before a gap.
    const bool defers = session_.query.limit != Query().limit;
    std::vector<Doubt> deferred;
    const auto on_doubt = [&](const Doubt& doubt) {
      defers ? deferred.push_back(doubt) : warn_of(session_, doubt);
    };
    const auto on_entry = std::bind_front(&ForwardReading::take, this);
    const auto read_earlier = std::bind_front(&ForwardReading::read_expired, this);
    const bool more =
        ArchiveReader(session_,
                      {.on_entry = on_entry, .on_doubt = on_doubt, .read_earlier = read_earlier})
            .read();
    for (const Doubt& doubt : deferred) {
      if (doubt.after < last_) warn_of(session_, doubt);
    }
    return more;
  }

  bool read_expired(std::span<StreamRange> streams) {
    const auto on_entry = [this](const StreamRange& stream, const Entry& entry, std::int64_t) {
      return !reaches_archive(stream) || take(stream.key, stream.range, entry);
    };
    const auto on_doubt = [this](auto& stream, auto& continuity, bool is_first_page) {
      if (!is_first_page) doubt(stream, continuity, false);
    };
    const bool more =
        RangeReader(session_, streams, {.on_entry = on_entry, .on_doubt = on_doubt}).read();
    session_.channel.share_read = 0;
    return more;
  }

  void doubt(const StreamRange& stream, const Continuity& continuity, bool is_first_page) {
    doubted_.insert(stream.key);
    if (continuity.late) warn_of(session_, doubt_of_late_server(stream.key, stream.info));
    if (!continuity.gap) return;
    const Gap& gap = *continuity.gap;
    if (continuity.holes) {
      warn_of(session_, doubt_of_holes(stream.key, gap));
    } else if (!is_first_page) {
      warn_of(session_, doubt_on_the_way(stream.key, gap, stream.info));
    } else if (!stream.follows_resets) {
      if (!carries_on(newest_.get(), stream.key, stream.info))
        warn_of(session_, doubt_at_start(stream.key, gap, stream.info));
    } else if (!is_expected(session_, gap)) {
      warn_of(session_, doubt_at_seam(stream.key, gap, stream.info));
    }
  }

  HistorySession& session_;
  const OnRecord& on_record_;
  /// How many more records are wanted, and once that is none, the last one's id.
  std::size_t left_;
  EntryId last_ = last_possible_id;
  ArchiveFeed::ManifestPtr newest_;
  std::set<std::string> doubted_;
};

/// Reads each stream backwards, and then the archive, for as long as an entry can be among the
/// newest.
class BackwardReading {
 public:
  /// With `sorts` it keeps the newest records until it has them all. Otherwise it keeps none.
  BackwardReading(HistorySession& session, const OnRecord& on_record, bool sorts)
      : session_(session), on_record_(on_record), sorts_(sorts) {}

  void read() {
    if (session_.query.limit == 0) return;
    const ArchiveFeed::ManifestPtr newest = newest_manifest(session_);
    const std::vector<std::string> keys = find_remaining(session_, newest.get());
    for (const std::string& key : session_.settings.hub.streams.listed)
      ranks_.try_emplace(key, ranks_.size());
    for (const std::string& key : keys) read_stream(key, newest.get());
    if (session_.settings.archive) {
      ArchiveReader(session_,
                    {.on_entry = std::bind_front(&BackwardReading::take, this),
                     .on_doubt = [this](const Doubt& doubt) { doubts_.push_back(doubt); },
                     .read_earlier = std::bind_front(&BackwardReading::read_expired, this),
                     .wants_through = std::bind_front(&BackwardReading::wants_through, this)})
          .read_backwards();
    }
    for (const Doubt& doubt : doubts_) {
      if (wants_through(doubt.until)) warn_of(session_, doubt);
    }
    std::ranges::sort(kept_, std::less<>());
    std::vector<Field> fields;
    for (const Kept& kept : kept_) on_record_(Packed(kept.packed.data()).unpack(fields));
  }

 private:
  struct Kept {
    RecordId id;
    /// Its stream's place among those that are listed.
    std::size_t rank;
    std::string packed;

    [[nodiscard]] auto key() const {
      return std::tuple(id.entry, rank, Packed(packed.data()).stream(), id.index);
    }
    bool operator<(const Kept& other) const {
      return id.entry != other.id.entry ? id.entry < other.id.entry : key() < other.key();
    }
    bool operator>(const Kept& other) const { return other < *this; }
  };

  [[nodiscard]] bool wants_through(EntryId id) const {
    return kept_.size() < session_.query.limit || kept_.front().id.entry <= id;
  }

  bool take(const std::string& key, const Range& range, const Entry& entry) {
    if (kept_.size() == session_.query.limit && !wants_through(entry.id())) return false;
    session_.decode(entry, key, [&](const Record& record) {
      if (!range.contains(record.record_id())) return;
      if (!sorts_) {
        on_record_(record);
        return;
      }
      packed_.clear();
      pack(packed_, record);
      kept_.push_back({.id = record.record_id(),
                       .rank = value_for(ranks_, key),
                       .packed = std::string(packed_.view())});
      std::ranges::push_heap(kept_, std::greater<>());
      if (kept_.size() <= session_.query.limit) return;
      std::ranges::pop_heap(kept_, std::greater<>());
      kept_.pop_back();
    });
    return true;
  }

  bool read_expired(std::span<StreamRange> streams) {
    for (StreamRange& stream : streams) {
      const auto visit = [&](std::span<const Entry> entries, const StreamInfo& info, double) {
        stream.info = info;
        return reaches_archive(stream) && std::ranges::all_of(entries, [&](const Entry& entry) {
                 return stream.range.since.id < entry.id() && take(stream.key, stream.range, entry);
               });
      };
      session_.source().read_backwards(stream.key, stream.range.last_entry(), Query().limit, visit);
    }
    return true;
  }

  void read_stream(const std::string& key, const archive::Manifest* newest) {
    const Range range = session_.query.range_in(key);
    const std::optional<Mark> seam = seam_in(newest, key, range);
    const Mark start = seam.value_or(range.since);
    if (start.id >= range.last_entry()) return;
    const auto is_new = [&](const StreamInfo& info) { return contradicts(info, {.mark = start}); };
    const auto is_older_copy = [&](const StreamInfo& info) {
      return shares_origin(info, {.mark = start}) && from_a_clock(info.first);
    };
    std::optional<EntryId> oldest;
    bool stopped = false;
    const auto visit = [&](std::span<const Entry> entries, const StreamInfo& info, double) {
      const EntryId floor =
          seam && is_new(info) && !is_older_copy(info) ? range.since.id : start.id;
      for (const Entry& entry : entries) {
        oldest = entry.id();
        stopped = *oldest <= floor || !take(key, range, entry);
        if (stopped) break;
      }
      session_.channel.entries_read += std::ssize(entries);
      return !stopped;
    };
    const StreamInfo info =
        session_.source().read_backwards(key, range.last_entry(), Query().limit, visit);
    if (!info.exists && !seam) {
      session_.note_absent(key);
      return;
    }
    const auto doubt_at = seam ? doubt_at_seam : doubt_at_start;
    if (is_new(info)) {
      const Gap gap{.cause = Gap::Cause::reset,
                    .since = start,
                    .until = is_older_copy(info) ? EntryId{} : info.first.previous()};
      if (!seam || !is_expected(session_, gap)) doubts_.push_back(doubt_at(key, gap, info));
    } else if (const auto cause = front_loss(info, start);
               cause && !carries_on(newest, key, info)) {
      const EntryId until = info.length == 0 ? info.last : info.first.previous();
      doubts_.push_back(doubt_at(key, {.cause = *cause, .since = start, .until = until}, info));
    }
    if (!stopped && oldest && info.first < *oldest && start.id < oldest->previous()) {
      const Gap gap{.cause = Gap::Cause::trimmed, .since = start, .until = oldest->previous()};
      doubts_.push_back(doubt_on_the_way(key, gap, {.length = 1, .first = *oldest}));
    }
  }

  HistorySession& session_;
  const OnRecord& on_record_;
  bool sorts_;
  /// A heap, with the oldest first.
  std::vector<Kept> kept_;
  TextMap<std::size_t> ranks_;
  /// Only those that reach into the table will be told.
  std::vector<Doubt> doubts_;
  Bytes packed_;
};

}  // namespace

Position read_query(HistorySession& session, const OnRecord& on_record) {
  if (!session.query.from_newest) return ForwardReading(session, on_record).read();
  BackwardReading(session, on_record, /*sorts=*/true).read();
  return {};
}

void read_newest_first(HistorySession& session, const OnRecord& on_record) {
  BackwardReading(session, on_record, /*sorts=*/false).read();
}

}  // namespace fanhub
