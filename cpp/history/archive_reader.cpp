#include "history/archive_reader.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace fanhub {
namespace {

const archive::Manifest::Stream* stream_in(const archive::Manifest* manifest,
                                           const std::string& key) {
  if (manifest == nullptr) return nullptr;
  const auto found = manifest->streams.find(key);
  return found == manifest->streams.end() ? nullptr : &found->second;
}

/// The ids, after the first and through the second, that two files both cover: if they are one that
/// has grown, or if an archiver that had lost its lease has replaced either.
std::pair<EntryId, EntryId> overlap_of(const ArchiveFeed::File& earlier,
                                       const ArchiveFeed::File& later, const std::string& key) {
  const auto* const first = stream_in(earlier.manifest.get(), key);
  const auto* const second = stream_in(later.manifest.get(), key);
  if (first == nullptr || second == nullptr) return {};
  if (earlier.number == later.number) return {{}, first->last};
  if (first->ended || first->mark.id <= second->after) return {};
  return {second->after, std::min(first->mark.id, second->last)};
}

}  // namespace

ArchiveReader::ArchiveReader(HistorySession& session, Client client)
    : session_(session), feed_(*session.settings.archive), client_(std::move(client)) {}

bool ArchiveReader::read() {
  std::optional<ArchiveFeed::File> earlier;
  while (auto file = feed_.next()) {
    if (!earlier && !read_before(*file->manifest)) return false;
    if (earlier && earlier->number != file->number)
      check_follows(*earlier->manifest, *file->manifest);
    report_gaps(*file->manifest);
    if (!visit(*file, earlier ? &*earlier : nullptr, /*backwards=*/false)) return false;
    file->entries.reset();
    earlier = std::move(file);
  }
  return true;
}

void ArchiveReader::read_backwards() {
  const auto is_wanted = [this](const auto& each) {
    return client_.wants_through(std::max(each.second.last, each.second.mark.id));
  };
  const ArchiveFeed::ManifestPtr newest = feed_.newest();
  if (!newest || std::ranges::none_of(newest->streams, is_wanted)) return;
  std::optional<ArchiveFeed::File> later;
  while (auto file = feed_.next()) {
    if (later) check_follows(*file->manifest, *later->manifest);
    if (std::ranges::none_of(file->manifest->streams, is_wanted)) return;
    report_gaps(*file->manifest);
    if (!visit(*file, later ? &*later : nullptr, /*backwards=*/true)) return;
    file->entries.reset();
    later = std::move(file);
  }
  if (later) read_before(*later->manifest);
}

bool ArchiveReader::read_before(const Manifest& oldest) {
  std::vector<StreamRange> streams;
  for (const auto& [key, stream] : oldest.streams) {
    std::optional<Range> range = range_of(key);
    if (!range || !range->overlaps({}, stream.after)) continue;
    if (stream.after < range->last_entry()) range->until = {.id = stream.after};
    streams.push_back({.key = key, .range = *range});
  }
  const bool more = streams.empty() || client_.read_earlier(streams);
  for (const StreamRange& stream : streams) {
    const StreamInfo& info = stream.info;
    const EntryId after = oldest.streams.at(stream.key).after;
    const bool reaches = info.length > 0 && after <= info.last;
    if (reaches && !front_loss(info, stream.range.since)) continue;
    report(stream.key, {}, reaches ? std::min(after, info.first.previous()) : after,
           Manifest::earlier);
  }
  return more;
}

std::optional<Range> ArchiveReader::range_of(const std::string& key) const {
  return session_.reads(key) ? std::optional(session_.query.range_in(key)) : std::nullopt;
}

void ArchiveReader::check_follows(const Manifest& earlier, const Manifest& later) {
  for (const auto& [key, stream] : later.streams) {
    const Manifest::Stream* const before = stream_in(&earlier, key);
    const EntryId reached = before != nullptr && !before->ended ? before->mark.id : EntryId{};
    if (reached < stream.after) report(key, reached, stream.after, "");
  }
}

void ArchiveReader::report_gaps(const Manifest& manifest) {
  for (const auto& [key, stream] : manifest.streams) {
    for (const Manifest::Gap& gap : stream.gaps) report(key, gap.after, gap.until, gap.reason);
    if (stream.first && session_.reads(key)) session_.note_archived(key);
  }
}

void ArchiveReader::report(const std::string& key, EntryId after, EntryId until,
                           std::string_view reason) {
  const std::optional<Range> range = range_of(key);
  if (!range || !range->overlaps(after, until)) return;
  // Whoever asks for all there is misses nothing before that.
  if (reason == Manifest::earlier && range->since.basis == Mark::Basis::oldest) return;
  client_.on_doubt(doubt_in_archive(key, after, until, reason));
}

bool ArchiveReader::visit(const ArchiveFeed::File& file, const ArchiveFeed::File* before,
                          bool backwards) {
  if (!file.entries) return true;
  archive::FileEntries& entries = *file.entries;
  struct Wanted {
    std::optional<Range> range;
    std::pair<EntryId, EntryId> repeated{};
  };
  std::vector<Wanted> wanted;
  for (const std::string& key : entries.streams()) {
    wanted.push_back({.range = range_of(key)});
    if (before != nullptr)
      wanted.back().repeated =
          backwards ? overlap_of(file, *before, key) : overlap_of(*before, file, key);
  }
  for (std::size_t step = 0; step < entries.size(); ++step) {
    constexpr std::size_t between_checks = 4096;
    if (step % between_checks == 0) {
      session_.throw_if_cancelled();
      session_.channel.entries_read +=
          std::int64_t(std::min(between_checks, entries.size() - step));
    }
    const std::size_t index = backwards ? entries.size() - 1 - step : step;
    const EntryId id = entries.id(index);
    const auto& [range, repeated] = wanted[entries.stream(index)];
    if (!range || (repeated.first < id && id <= repeated.second) ||
        !range->overlaps(id.previous(), id))
      continue;
    if (!client_.on_entry(entries.streams()[entries.stream(index)], *range, entries.entry(index)))
      return false;
  }
  session_.channel.share_read = file.share;
  return true;
}

std::optional<Mark> seam_in(const archive::Manifest* newest, const std::string& key,
                            const Range& range) {
  const auto* const stream = stream_in(newest, key);
  if (stream == nullptr || stream->ended || stream->mark.precedes(range.since)) return std::nullopt;
  return stream->mark;
}

bool carries_on(const archive::Manifest* newest, const std::string& key, const StreamInfo& info) {
  const auto* const stream = stream_in(newest, key);
  return stream != nullptr && !stream->ended && !contradicts(info, {.mark = stream->mark}) &&
         !front_loss(info, stream->mark);
}

}  // namespace fanhub
