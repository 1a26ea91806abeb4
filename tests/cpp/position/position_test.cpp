#include "position/position.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "base/error.hpp"
#include "position/since.hpp"
#include "protocol/client_policy.hpp"
#include "record/timestamp.hpp"

namespace fanhub {
namespace {

using Basis = Mark::Basis;

using Marks = std::vector<std::optional<Mark>>;

/// Where a hub with these streams starts in each.
Marks starts(std::string_view since, const std::vector<std::string>& keys) {
  const Start start = parse_since(since, {.listed = keys});
  Marks marks;
  for (const std::string& key : keys) marks.push_back(start.in(key));
  return marks;
}

// Users have stored these. They must open in every later release.
TEST(Position, StoredFormatsOpen) {
  const Mark read{.id = {.ms = 1700000000000, .sequence = 3}, .count = 42};
  const Mark time{.id = {.ms = 5}, .basis = Basis::time};
  const Mark oldest{.id = {}, .count = 7, .basis = Basis::oldest};
  const std::string second = "p2_FeKmi6m60.7~o_SUXKjUzOTvcokgi-3.g_dX26mP5t5~t";
  EXPECT_EQ(
      position_text({{tag_of("DeviceData"), read}, {tag_of("b"), time}, {tag_of("c"), oldest}}),
      second);
  for (const std::string& text :
       {std::string("p1_3842612462.1700000000000-3.e42_1908338681.5-0.t_112844655.0-0.o7"),
        second}) {
    EXPECT_EQ(starts(text, {"DeviceData", "b", "c"}), (Marks{read, time, oldest})) << text;
  }
}

TEST(Position, ATagIsTheLowBitsOfCrc64Xz) {
  EXPECT_EQ(tag_of("123456789"), 0x995DC9BBDF1939FA & 0x7FFFFFFFFFFF);
}

TEST(Position, FollowsStreamsByName) {
  const Mark first{.id = {.ms = 1}};
  const std::string text = position_text({{tag_of("a"), first}, {tag_of("b"), {.id = {.ms = 2}}}});
  EXPECT_EQ(starts(text, {"new", "a"}), (Marks{std::nullopt, first}));
  const Start found = parse_since(text, {.listed = {}, .prefix = ""});
  EXPECT_EQ(found.in("a"), first);
  EXPECT_EQ(found.in("new"), Mark::origin());
}

TEST(Position, AMarkThatIsAppendedReplacesItsStreams) {
  const Mark later = Mark::before({.entry = {.ms = 9, .sequence = 1}, .index = 2}, 5);
  std::string text = position_text({{tag_of("a"), {.id = {.ms = 1}}}, {tag_of("b"), {}}});
  append_tag(text, tag_of("a"));
  append_mark(text, later);
  EXPECT_EQ(starts(text, {"a", "b"}), (Marks{later, Mark{}}));
}

TEST(Position, TheLongestOfTheMostStreamsFitsARequest) {
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  const Mark longest =
      Mark::before({.entry = {.ms = ones, .sequence = ones}, .index = ~0U}, std::int64_t{1} << 62);
  Position position;
  // As many again may have ended, and still be named.
  for (StreamTag stream = 0; stream < 2 * max_streams; ++stream) position[stream] = longest;
  const std::string text = position_text(position);
  EXPECT_LT(text.size() + Limits::max_message_bytes,
            Limits::message_bytes_for({.listed = {}, .prefix = ""}) + 1);
  EXPECT_EQ(parse_position(text).marks, position);
}

// Users have stored these too. The two keys have one CRC-32.
TEST(Position, FormatOneTellsApartKeysWithOneChecksum) {
  EXPECT_EQ(starts("p1_2443248293.1-0.e1_2598213607.2-0.e2", {"buckeroo", "plumless"}),
            (Marks{Mark{.id = {.ms = 2}, .count = 2}, Mark{.id = {.ms = 1}, .count = 1}}));
  // Nobody can say which place is whose.
  const Mark earlier{.id = {.ms = 1}, .basis = Basis::time};
  EXPECT_EQ(starts("p1_1306201125.2-0.e2_1306201125.1-0.e1", {"plumless", "buckeroo"}),
            (Marks{earlier, earlier}));
}

TEST(Position, TimesIncludeTheirFirstMillisecond) {
  const Marks expected{
      Mark{.id = EntryId{.ms = 1'704'110'400'000}.previous(), .basis = Basis::time}};
  for (const char* text :
       {"1704110400000", "2024-01-01T12:00:00Z", " 2024-01-01 20:00+08:00\n", "2024-01-01T12Z",
        "2024-01-01T20:00:00.000 08:00", "2024-01-01 07:00:00-0500"}) {
    EXPECT_EQ(starts(text, {"a"}), expected) << text;
  }
  for (const char* text : {"1e99d", "0001-01-01T00:00Z"}) {
    EXPECT_EQ(starts(text, {"a"}), (Marks{Mark{.id = {}, .basis = Basis::time}})) << text;
  }
}

TEST(Position, AgesCountBackFromNow) {
  for (const char* text : {"300s", "5m", "5min", " 5 minutes", "300000ms", "3e2s", ".5e3s"}) {
    EXPECT_EQ(parse_age(text), text[0] == '.' ? 500 : 300) << text;
  }
  const Timestamp before = now() / millisecond;
  const auto mark = starts("30s", {"a"}).front().value_or(Mark{});
  EXPECT_GE(mark.id.ms + 30'001, before);
  EXPECT_LE(mark.id.ms + 30'001, now() / millisecond);
}

TEST(Position, RefusesWhatItCannotRead) {
  for (const char* text :
       {"", "$", "-1", "1-", "nans", "s", "1M", "2024-01-01 12:00", "2024-02-30T00:00Z",
        "1800000000", "-5s", "p1_", "p2_1.1-1.e", "p1_1.1-1.e", "p1_3842612462.1-1.x",
        "p1_3842612462.1-1.e-4", "p1_3842612462.1-1.o", "p1_3842612462.1-1"}) {
    EXPECT_THROW(starts(text, {"DeviceData"}), Error) << text;
  }
  for (const char* text :
       {"p2_", "p3_000000001", "p2_00000001", "p2_0000-0001", "p2_000000011-", "p2_000000011.",
        "p2_000000011~", "p2_000000011~x", "p2_000000011~o", "p2_000000011.1~t", "p2_000000011~r0",
        "p2_00000001zzzzzzzzzzzz", "p2_000000011__000000021"}) {
    EXPECT_THROW(parse_position(text), Error) << text;
  }
}

}  // namespace
}  // namespace fanhub
