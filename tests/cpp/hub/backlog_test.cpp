#include "hub/backlog.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace fanhub {
namespace {

class BacklogTest : public ::testing::Test {
 protected:
  BacklogTest() { backlog.open(budget, 1000); }

  void put(const std::vector<std::string>& records, const std::string& key = "") {
    auto batch = std::make_shared<fanhub::EncodedBatch>(budget);
    batch->stream = 0;
    for (const std::string& record : records) {
      batch->bytes.append(record);
      ++count_;
      batch->items.push_back(
          {.end = batch->bytes.size(),
           .tail = 0,
           .id = {.entry = {.ms = 1, .sequence = static_cast<std::uint64_t>(count_)}},
           .count = count_});
    }
    batch->charge.set(batch->bytes.size());
    backlog.put(std::array{
        Slice{.batch = batch,
              .first = 0,
              .last = records.size(),
              .serial = ++serial_,
              .key = key.empty() ? nullptr : std::make_shared<ChargedText>(budget, key)}});
  }

  std::string peek(bool begun_only = false) {
    std::array<std::string_view, 64> pieces;
    std::string bytes;
    for (const auto piece : std::span(pieces).first(backlog.peek(pieces, begun_only)))
      bytes += piece;
    return bytes;
  }

  std::string take() {
    const auto slice = backlog.take(1);
    return slice ? std::string(slice->bytes()) : "";
  }

  std::shared_ptr<BufferedBytes> budget = std::make_shared<BufferedBytes>(0);
  Backlog backlog;

 private:
  std::uint64_t serial_ = 0;
  std::int64_t count_ = 0;
};

TEST_F(BacklogTest, AnyCutsGiveTheSameBytes) {
  std::mt19937 random(1);
  std::string expected;
  std::string written;
  for (int i = 0; i < 5000; ++i) {
    if (backlog.has_room()) {
      const std::vector records{std::to_string(i), std::string(1 + (random() % 20), 'x')};
      put(records);
      expected += records[0] + records[1];
    }
    const std::string bytes = peek().substr(0, random() % 25);
    written += bytes;
    backlog.consume(bytes.size());
  }
  written += peek();
  backlog.consume(peek().size());
  EXPECT_EQ(written, expected);
  EXPECT_TRUE(backlog.empty());
  EXPECT_TRUE(backlog.has_room_or_notify());
  EXPECT_EQ(*budget, 0);
}

TEST_F(BacklogTest, SheddingKeepsOnlyTheRestOfABegunRecord) {
  put({"one", "two", "three"});
  put({"four"});
  backlog.consume(4);
  EXPECT_EQ(peek(true), "wo");

  const Backlog::Shed shed = backlog.shed();
  EXPECT_EQ(shed.rewinds.at(0), (Mark{.id = {.ms = 1, .sequence = 2}, .count = 2}));
  EXPECT_EQ(peek(), "wo");
  EXPECT_EQ(*budget, 0);
  EXPECT_FALSE(backlog.has_room_or_notify());
  EXPECT_TRUE(backlog.progressed());
}

TEST_F(BacklogTest, GapsInARowAreOne) {
  EXPECT_TRUE(backlog.put(Gap{}));
  EXPECT_FALSE(backlog.put(Gap{}));
  put({"one"});
  EXPECT_TRUE(backlog.put(Gap{}));
  EXPECT_EQ(peek(), "");
  EXPECT_TRUE(backlog.take_gap());
  EXPECT_EQ(take(), "one");
  EXPECT_TRUE(backlog.take_gap());
  EXPECT_TRUE(backlog.empty());
}

TEST_F(BacklogTest, LatestKeepsTheNewestOfEachKeyInStreamOrder) {
  put({"a1"}, "a");
  put({"b1"}, "b");
  put({"a2"}, "a");
  EXPECT_EQ(take(), "b1");
  EXPECT_EQ(take(), "a2");
  EXPECT_TRUE(backlog.empty());
}

TEST_F(BacklogTest, LatestRecordsThatAreShedAreReadAgainFromTheOldest) {
  put({"a1"}, "a");
  put({"b1"}, "b");
  put({"a2"}, "a");
  const Backlog::Shed shed = backlog.shed();
  EXPECT_EQ(shed.rewinds.at(0).count, 1);
  EXPECT_EQ(shed.gaps, 0);
}

TEST_F(BacklogTest, LatestRecordsThatHaveBeenOvertakenAreAGapWhenShed) {
  for (const char* key : {"a", "b", "c"}) put({key}, key);
  EXPECT_EQ(take(), "a");
  put({"b2"}, "b");
  EXPECT_EQ(take(), "b2");
  const Backlog::Shed shed = backlog.shed();
  EXPECT_TRUE(shed.rewinds.empty());
  EXPECT_EQ(shed.gaps, 1);
}

TEST_F(BacklogTest, ABusyKeyIsNotPutOffForever) {
  put({"quiet"}, "q0");
  int busy = 0;
  for (int i = 1; i <= 100; ++i) {
    put({"quiet"}, "q" + std::to_string(i));
    put({"busy"}, "busy");
    busy += take() == "busy" ? 1 : 0;
  }
  EXPECT_GT(busy, 3);
}

}  // namespace
}  // namespace fanhub
