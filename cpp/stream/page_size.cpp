#include "stream/page_size.hpp"

#include <algorithm>
#include <cmath>

#include "redis/request.hpp"

namespace fanhub::stream {
namespace {

constexpr std::size_t growth = 8;
// The most that a page may take if all of its entries turn out to be like the one at the far end.
constexpr std::size_t risked_bytes = std::size_t{8} << 20;
// With large entries somewhere ahead, a page takes this fraction of what is left. So a long
// backlog is still read quickly, and pages are small by the time that they reach its end.
constexpr std::size_t cautious_fraction = 64;

std::size_t reply_bytes(const Entry& entry) {
  constexpr std::size_t word_overhead = 8;
  return entry.size + (entry.words.size() * word_overhead);
}

/// About what Redis needs to store one of these entries. A block holds their names once.
double stored_bytes(std::span<const Entry> entries) {
  constexpr std::size_t most_samples = 32;
  const std::size_t stride = 1 + (entries.size() / most_samples);
  std::size_t bytes = 0;
  std::size_t samples = 0;
  for (std::size_t i = 0; i < entries.size(); i += stride, ++samples) {
    const auto words = entries[i].words;
    bytes += 8;
    for (std::size_t value = 1; value < words.size(); value += 2) bytes += words[value].size() + 2;
  }
  return static_cast<double>(bytes) / static_cast<double>(samples);
}

/// Whether so many entries take many more blocks than they would if all had this size.
bool hides_large_entries(std::int64_t entries, std::int64_t blocks, double entry_bytes) {
  // Redis's defaults for stream-node-max-bytes and stream-node-max-entries.
  constexpr double block_bytes = 4096;
  constexpr double block_entries = 100;
  constexpr double uncertainty = 1.25;
  // So few large entries could be in a first page anyway.
  constexpr double few_blocks = 16;
  const double per_block =
      std::clamp(std::floor(block_bytes / uncertainty / entry_bytes), 1.0, block_entries);
  return static_cast<double>(blocks) > (static_cast<double>(entries) / per_block) + few_blocks;
}

/// How many entries follow the page, by its ids if the counts do not tell.
std::int64_t entries_after(const Page& page, std::int64_t passed) {
  const StreamInfo& info = page.info;
  const std::int64_t others = info.length - std::ssize(page.entries);
  if (page.after < info.first || info.last.ms == info.first.ms) return others;
  if (info.counted() && passed != unknown_count) {
    return std::min(others, info.added - passed - std::ssize(page.entries));
  }
  const double share = static_cast<double>(info.last.ms - page.scanned_through().ms) /
                       static_cast<double>(info.last.ms - info.first.ms);
  return static_cast<std::int64_t>(share * static_cast<double>(others));
}

}  // namespace

std::size_t PageSize::count(std::size_t streams) const {
  return std::max<std::size_t>(
      1, std::min({wanted_, ceiling_, target_bytes_ / streams / entry_bytes_}));
}

void PageSize::observe(std::span<const Entry> entries, bool at_end) {
  wanted_ = std::clamp((at_end ? growth / 2 : growth) * entries.size(), fewest, most);
  if (entries.empty()) return;
  std::size_t bytes = 0;
  for (const Entry& entry : entries) bytes += reply_bytes(entry);
  // A page that ends on a large entry may be followed by nothing else.
  entry_bytes_ = std::max({std::size_t{1}, bytes / entries.size(), reply_bytes(entries.back())});
  ceiling_ = std::min(most, 4 * ceiling_);
  target_bytes_ = std::min(most_bytes, target_bytes_ + (target_bytes_ / 16));
}

void PageSize::observe(std::span<const Entry> entries, const StreamInfo& info,
                       const Outlook& outlook) {
  observe(entries, /*at_end=*/false);
  if (entries.empty()) return;
  const auto ahead = static_cast<std::size_t>(std::max<std::int64_t>(0, outlook.entries));
  std::size_t safe = risked_bytes / std::max<std::size_t>(1, outlook.far_bytes);
  std::size_t least = std::max<std::size_t>(1, ahead / cautious_fraction);
  // One page may be a poor sample, so the earlier ones count too.
  const double sampled = stored_bytes(entries);
  stored_bytes_ = stored_bytes_ == 0 ? sampled : ((3 * stored_bytes_) + sampled) / 4;
  const bool hides =
      end_ && info.added > end_->added
          ? hides_large_entries(info.added - end_->added, info.blocks - end_->blocks, stored_bytes_)
          : hides_large_entries(info.length, info.blocks, stored_bytes_);
  if (hides) {
    safe = std::min(safe, fewest);
    if (outlook.unhurried) least = 1;
  }
  cautious_ = safe < most;
  wanted_ = std::min({std::max(wanted_, 2 * ahead), most, std::max(safe, least)});
}

void PageSize::forget() {
  wanted_ = fewest;
  end_.reset();
}

void PageSize::move_to(EntryId after) {
  if (after == scanned_through_) return;
  end_.reset();
  if (cautious_) wanted_ = fewest;
}

bool PageSize::observe(const Page& page, std::int64_t passed) {
  if (page.at_end || page.entries.empty()) {
    observe(page.entries, /*at_end=*/true);
    end_ = {.added = page.info.added, .blocks = page.info.blocks};
    stored_bytes_ = 0;
    scanned_through_ = page.info.last;
    cautious_ = true;
    return false;
  }
  scanned_through_ = page.scanned_through();
  const bool guessed = wanted_ == fewest && page.entries.size() == fewest;
  observe(page.entries, page.info,
          {.entries = entries_after(page, passed), .far_bytes = page.info.last_bytes});
  return guessed && count() > fewest;
}

void PageSize::observe(const Error& error) {
  constexpr std::size_t least_bytes = std::size_t{32} << 10;
  if (dynamic_cast<const redis::Unanswered*>(&error) == nullptr) return;
  ceiling_ = 1;
  target_bytes_ = std::max(least_bytes, target_bytes_ / 2);
}

}  // namespace fanhub::stream
