#include "history/doubts.hpp"

#include <array>
#include <ctime>

#include "archive/manifest.hpp"
#include "history/query.hpp"
#include "record/quote.hpp"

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

/// For the end of missing entries, which is often the id just before an entry's.
std::string describe_end(EntryId until) {
  const bool is_before = until.sequence == last_possible_id.sequence;
  return describe(is_before ? until.next() : until);
}

std::string describe_oldest(const StreamInfo& info) {
  return info.length == 0 ? "it is empty now" : "its oldest entry is from " + describe(info.first);
}

Doubt doubt_of(const std::string& key, const Gap& gap, std::string_view kind, std::string text) {
  return {.key = key,
          .after = gap.after(),
          .until = gap.until ? gap.until : last_possible_id,
          .kind = kind,
          .predicate = std::move(text)};
}

}  // namespace

Doubt doubt_at_start(const std::string& key, const Gap& gap, const StreamInfo& info) {
  if (gap.cause == Gap::Cause::deleted)
    return doubt_of(key, gap, "deleted", "lacks entries after since, which have been deleted");
  if (gap.cause == Gap::Cause::reset) {
    return doubt_of(key, gap, "reset",
                    "has never been where since says, so it may have been deleted, flushed or "
                    "restored; " +
                        describe_oldest(info));
  }
  return doubt_of(
      key, gap, "trimmed",
      "has been trimmed, and does not go back as far as was asked: " + describe_oldest(info));
}

Doubt doubt_at_seam(const std::string& key, const Gap& gap, const StreamInfo& info) {
  return doubt_of(key, gap, "seam",
                  "may lack entries after " + describe(gap.since.id) +
                      ", where the archive ends: " + std::string(gap.explanation()) +
                      "; in Redis, " + describe_oldest(info));
}

Doubt doubt_on_the_way(const std::string& key, const Gap& gap, const StreamInfo& info) {
  return doubt_of(key, gap, "overtaken",
                  "changed while it was read, so the table may lack entries after " +
                      describe(gap.since.id) + ": " + std::string(gap.explanation()) + "; " +
                      describe_oldest(info));
}

Doubt doubt_of_holes(const std::string& key, const Gap& gap) {
  return doubt_of(key, gap, "holes",
                  "has been trimmed between entries that are left, so the table may lack some "
                  "after " +
                      describe(gap.after()));
}

Doubt doubt_of_late_server(const std::string& key, const StreamInfo& info) {
  return doubt_of(key, {.since = {.id = info.last}}, "late",
                  "ends at " + describe(info.last) +
                      " on this server, which lacks later entries that have been read");
}

Doubt doubt_in_archive(const std::string& key, EntryId after, EntryId until,
                       std::string_view reason) {
  const Gap gap{.since = {.id = after}, .until = until};
  if (reason == archive::Manifest::earlier) {
    return doubt_of(
        key, gap, "archive's start",
        "does not go back as far as was asked: the archive begins at " + describe_end(until));
  }
  return doubt_of(key, gap, "archive's gap",
                  "has a gap in the archive, from " + (after ? describe(after) : "its start") +
                      " to " + describe_end(until) + ": " +
                      (reason.empty() ? "a file is missing" : "its reason is " + quote(reason)));
}

}  // namespace fanhub
