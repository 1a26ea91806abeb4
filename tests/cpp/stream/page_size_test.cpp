#include "stream/page_size.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "redis/request.hpp"

namespace fanhub::stream {
namespace {

constexpr std::size_t small = 60;
constexpr std::size_t large = 1'000'000;

struct Reading {
  std::size_t pages = 0;
  std::size_t largest_reply = 0;
};

/// Reads a stream whose entries have these sizes. A reply of more than `limit` bytes fails.
Reading read_all(const std::vector<std::size_t>& sizes, std::size_t limit, bool informed = true) {
  static constexpr std::array<std::string_view, 2> words{"Value", "21.5"};
  std::vector<Entry> entries;
  entries.reserve(sizes.size());
  for (const std::size_t size : sizes)
    entries.push_back({.id_text = "", .words = words, .size = size});
  const auto larges = std::ranges::count(sizes, large);
  const StreamInfo info{.length = std::ssize(sizes),
                        .first = {},
                        .last = {},
                        .deleted = {},
                        .blocks = larges + ((std::ssize(sizes) - larges) / 100) + 1};
  PageSize size;
  Reading reading;
  for (std::span<const Entry> left = entries; !left.empty() && reading.pages < 10'000;) {
    const auto page = left.first(std::min(size.count(), left.size()));
    std::size_t bytes = 0;
    for (const Entry& entry : page) bytes += entry.size;
    ++reading.pages;
    reading.largest_reply = std::max(reading.largest_reply, bytes);
    if (bytes > limit) {
      size.observe(redis::Unanswered(Fault::connection, "lost the connection"));
      continue;
    }
    left = left.subspan(page.size());
    if (informed) {
      size.observe(page, info, {.entries = std::ssize(left), .far_bytes = sizes.back()});
    } else {
      size.observe(page, false);
    }
  }
  return reading;
}

std::vector<std::size_t> runs(std::size_t before, std::size_t larges, std::size_t after) {
  std::vector<std::size_t> sizes(before, small);
  sizes.insert(sizes.end(), larges, large);
  sizes.insert(sizes.end(), after, small);
  return sizes;
}

TEST(PageSize, ABacklogOfSmallEntriesIsReadInFullPages) {
  EXPECT_EQ(read_all(runs(100'016, 0, 0), SIZE_MAX).pages, 11);
}

TEST(PageSize, LargeEntriesAtTheEndAreApproachedInSmallPages) {
  const Reading reading = read_all(runs(100'000, 100, 0), SIZE_MAX);
  EXPECT_LE(reading.largest_reply, 9 * large);
  EXPECT_LT(reading.pages, 600);
}

TEST(PageSize, LargeEntriesInTheMiddleShowInTheBlocks) {
  EXPECT_LE(read_all(runs(1000, 100, 1000), SIZE_MAX).largest_reply, 20 * large);
}

TEST(PageSize, WhatWasReadBeforeDoesNotSlowABurst) {
  static constexpr std::array<std::string_view, 2> words{"Value", "21.5"};
  const std::vector<Entry> entries(16, {.id_text = "2-0", .words = words, .size = small});
  Page page;
  page.after = page.info.first = page.info.last = {.ms = 1};
  page.info.length = page.info.added = page.info.blocks = 5000;
  page.at_end = true;
  PageSize size;
  size.observe(page, 5000);

  page.info.length = page.info.added = 6000;
  page.info.blocks += 10;
  page.info.last = {.ms = 3};
  page.entries = entries;
  page.at_end = false;
  size.observe(page, 5000);
  EXPECT_GE(size.count(), 1000 - 16);
}

TEST(PageSize, PagesShrinkUntilTheyPass) {
  EXPECT_LT(read_all(runs(30'000, 100, 30'000), large + 100'000, false).pages, 400);
}

}  // namespace
}  // namespace fanhub::stream
