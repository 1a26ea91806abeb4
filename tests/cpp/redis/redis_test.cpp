#include <gtest/gtest.h>

#include "redis/cluster/slots.hpp"
#include "redis/commands.hpp"
#include "redis/parser.hpp"
#include "stream/pages.hpp"

namespace fanhub {
namespace {

std::string bulk(const std::string& text) {
  return '$' + std::to_string(text.size()) + "\r\n" + text + "\r\n";
}

std::string entry(int ms, std::size_t value_size) {
  return "*2\r\n" + bulk(std::to_string(ms) + "-0") + "*2\r\n" + bulk("v") +
         bulk(std::string(value_size, 'x'));
}

TEST(Redis, CommandsAreBinarySafe) {
  redis::Commands commands;
  commands.add({"SET", std::string_view("a\r\n\0", 4), ""});
  EXPECT_EQ(commands.bytes(), "*3\r\n" + bulk("SET") + bulk({"a\r\n\0", 4}) + bulk(""));
}

TEST(Redis, RepliesMayArriveAByteAtATime) {
  redis::Parser parser;
  int replies = 0;
  for (const char byte : std::string("*3\r\n*2\r\n:1\r\n$-1\r\n$2\r\nab\r\n:-5\r\n-ERR no\r\n")) {
    parser.feed({&byte, 1});
    replies += parser.next() ? 1 : 0;
  }
  EXPECT_EQ(replies, 2);
  redis::ReplyReader reader(parser.replies());
  EXPECT_EQ(reader.array(), 3);
  reader.skip();
  EXPECT_EQ(reader.text(), "ab");
  EXPECT_EQ(reader.integer(), -5);
  EXPECT_THROW(reader.text(), Error);
  EXPECT_THROW(reader.text(), Error);
}

TEST(Redis, AReplyTooLargeToKeepEndsAtAWholeEntry) {
  constexpr std::size_t mib = std::size_t{1} << 20;
  redis::Parser parser;
  parser.feed("*1\r\n*1\r\n*4\r\n");
  const std::array sizes{17 * mib, 10 * mib, 10 * mib, std::size_t{1}};
  std::string bytes;
  for (std::size_t i = 0; i < sizes.size(); ++i) bytes += entry(static_cast<int>(i + 1), sizes[i]);
  parser.feed(bytes);
  ASSERT_TRUE(parser.next());

  redis::ReplyReader reader(parser.replies());
  reader.array();
  reader.array();
  std::vector<Entry> entries;
  EXPECT_EQ(stream::read_entries(reader, entries), 4);
  ASSERT_EQ(entries.size(), 2);
  EXPECT_GT(entries[0].size, max_entry_bytes);
  EXPECT_EQ(entries[1].words[1].size(), 10 * mib);
}

TEST(Redis, AnEchoedCommandStaysOutOfErrors) {
  const Error error = redis::refusal("ERR unknown command 'AUTH', with args beginning with: 'pw'");
  EXPECT_STREQ(error.what(), "Redis answered: ERR unknown command 'AUTH'");
}

TEST(Slots, AreThoseThatRedisGives) {
  EXPECT_EQ(redis::slot_of("123456789"), 12739);
  EXPECT_EQ(redis::slot_of("a{123456789}{b}"), 12739);
  EXPECT_EQ(redis::slot_of("}{123456789}"), 12739);
  EXPECT_NE(redis::slot_of("{}{123456789}"), 12739);
  EXPECT_NE(redis::slot_of("{123456789"), 12739);
}

TEST(Slots, ATransactionIsOneUnitAndEachCommandHasItsKey) {
  redis::Commands commands;
  commands.add({"MULTI"});
  commands.add({"XINFO", "STREAM", "k\r\n"});
  commands.add({"EXEC"});
  commands.add({"XREADGROUP", "GROUP", "STREAMS", "STREAMS", "STREAMS", "k\r\n", ">"});
  commands.add({"EVAL", "script", "1", "k\r\n"});
  commands.add({"SET", "k\r\n", ""});
  std::string bytes;
  std::vector<std::size_t> sizes;
  for (const redis::Unit& unit : redis::units_of(commands)) {
    EXPECT_EQ(unit.slot, redis::slot_of("k\r\n"));
    bytes += unit.bytes;
    sizes.push_back(unit.commands);
  }
  EXPECT_EQ(bytes, commands.bytes());
  EXPECT_EQ(sizes, (std::vector<std::size_t>{3, 1, 1, 1}));
}

TEST(Slots, ARedirectionMayLeaveOutItsHost) {
  const redis::Node sender{.host = "here", .port = 1};
  EXPECT_EQ(redis::read_redirection("MOVED 5 :2", sender),
            (redis::Redirection{.node = {.host = "here", .port = 2}, .lasting = true}));
  EXPECT_EQ(redis::read_redirection("ASK 5 ::1:2", sender),
            (redis::Redirection{.node = {.host = "::1", .port = 2}, .lasting = false}));
  EXPECT_EQ(redis::read_redirection("ERR at host:2", sender), std::nullopt);
}

}  // namespace
}  // namespace fanhub
