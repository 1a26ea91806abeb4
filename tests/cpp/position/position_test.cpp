#include "position/position.hpp"

#include <gtest/gtest.h>

#include <array>

#include "base/error.hpp"
#include "position/since.hpp"
#include "record/timestamp.hpp"

namespace fanhub {
namespace {

using Basis = Mark::Basis;

// Users have stored these. They must open in every later release.
TEST(Position, FormatOneOpens) {
  const std::array<std::string, 3> streams{"DeviceData", "b", "c"};
  const Position position{{.id = {.ms = 1700000000000, .sequence = 3}, .count = 42},
                          {.id = {.ms = 5}, .basis = Basis::time},
                          {.id = {}, .count = 7, .basis = Basis::oldest}};
  const std::string text = "p1_3842612462.1700000000000-3.e42_1908338681.5-0.t_112844655.0-0.o7";
  EXPECT_EQ(position_text(position, streams), text);
  EXPECT_EQ(parse_since(text, streams), Start(position.begin(), position.end()));
}

TEST(Position, FollowsStreamsByName) {
  const std::array<std::string, 2> before{"a", "b"};
  const std::array<std::string, 2> after{"new", "a"};
  const std::string text = position_text({{.id = {.ms = 1}}, {.id = {.ms = 2}}}, before);
  EXPECT_EQ(parse_since(text, after), (Start{std::nullopt, Mark{.id = {.ms = 1}}}));
}

TEST(Position, TellsApartKeysWithOneChecksum) {
  const std::array<std::string, 2> streams{"plumless", "buckeroo"};
  const Mark first{.id = {.ms = 1}, .count = 1};
  const Mark second{.id = {.ms = 2}, .count = 2};
  const std::string text = position_text({first, second}, streams);
  EXPECT_EQ(parse_since(text, streams), (Start{first, second}));
  EXPECT_EQ(parse_since(text, std::array{streams[1], streams[0]}), (Start{second, first}));
  EXPECT_EQ(parse_since(text, std::array{streams[1]}), Start{second});
}

// Users have stored these too. Nobody can say which place is whose.
TEST(Position, TwoPlacesUnderOneTagResumeFromTheEarlier) {
  const std::array<std::string, 2> streams{"plumless", "buckeroo"};
  const Mark earlier{.id = {.ms = 1}, .basis = Basis::time};
  EXPECT_EQ(parse_since("p1_1306201125.2-0.e2_1306201125.1-0.e1", streams),
            (Start{earlier, earlier}));
}

TEST(Position, TimesIncludeTheirFirstMillisecond) {
  const std::array<std::string, 1> streams{"a"};
  const Start expected{
      Mark{.id = EntryId{.ms = 1'704'110'400'000}.previous(), .basis = Basis::time}};
  for (const char* text :
       {"1704110400000", "2024-01-01T12:00:00Z", " 2024-01-01 20:00+08:00\n", "2024-01-01T12Z",
        "2024-01-01T20:00:00.000 08:00", "2024-01-01 07:00:00-0500"}) {
    EXPECT_EQ(parse_since(text, streams), expected) << text;
  }
  for (const char* text : {"1e99d", "0001-01-01T00:00Z"}) {
    EXPECT_EQ(parse_since(text, streams), (Start{Mark{.id = {}, .basis = Basis::time}})) << text;
  }
}

TEST(Position, AgesCountBackFromNow) {
  for (const char* text : {"300s", "5m", "5min", " 5 minutes", "300000ms", "3e2s", ".5e3s"}) {
    EXPECT_EQ(parse_age(text), text[0] == '.' ? 500 : 300) << text;
  }
  const Timestamp before = now() / millisecond;
  const auto mark = parse_since("30s", std::array<std::string, 1>{"a"}).front().value_or(Mark{});
  EXPECT_GE(mark.id.ms + 30'001, before);
  EXPECT_LE(mark.id.ms + 30'001, now() / millisecond);
}

TEST(Position, RefusesWhatItCannotRead) {
  const std::array<std::string, 1> streams{"DeviceData"};
  for (const char* text :
       {"", "$", "-1", "1-", "nans", "s", "1M", "2024-01-01 12:00", "2024-02-30T00:00Z",
        "1800000000", "-5s", "p1_", "p2_1.1-1.e", "p1_1.1-1.e", "p1_3842612462.1-1.x",
        "p1_3842612462.1-1.e-4", "p1_3842612462.1-1.o", "p1_3842612462.1-1"}) {
    EXPECT_THROW(parse_since(text, streams), Error) << text;
  }
}

}  // namespace
}  // namespace fanhub
