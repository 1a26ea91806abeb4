#include "groups/read_scheduler.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <string>

namespace fanhub {
namespace {

using Outcome = ReadScheduler::Outcome;

struct ReadSchedulerTest : ::testing::Test {
  /// Its request adds the name to `served`, while that is shorter than `room`.
  ReadScheduler::Ticket& enter(char name) {
    auto& ticket = tickets.emplace_back([this, name] {
      if (served.size() == room) return Outcome::no_room;
      served += name;
      return Outcome::started;
    });
    scheduler.enter(ticket);
    return ticket;
  }

  asio::io_context io;
  ReadScheduler scheduler{io.get_executor(), {}};
  std::deque<ReadScheduler::Ticket> tickets;
  std::size_t room = 0;
  std::string served;
};

TEST_F(ReadSchedulerTest, AskingAgainNeitherLosesNorGainsAPlace) {
  auto& first = enter('a');
  enter('b');
  auto& third = enter('c');
  scheduler.enter(first);
  room = 1;
  scheduler.enter(third);
  EXPECT_EQ(served, "a");
  room = 3;
  scheduler.serve();
  EXPECT_EQ(served, "abc");
}

TEST_F(ReadSchedulerTest, APlaceIsKeptWhileTheMostRequestsAreUnderWay) {
  room = 100;
  for (std::size_t i = 0; i < ReadScheduler::most_under_way; ++i) enter('-');
  served.clear();
  auto& first = enter('a');
  enter('b');
  scheduler.enter(first);
  EXPECT_EQ(served, "");
  scheduler.finish(tickets.front());
  EXPECT_EQ(served, "a");
}

TEST_F(ReadSchedulerTest, OneThatNeedsNoRoomPassesThoseThatWaitForIt) {
  enter('a');
  ReadScheduler::Ticket claim([this] {
    served += '!';
    ++room;
    return Outcome::started;
  });
  scheduler.enter_first(claim);
  EXPECT_EQ(served, "!");
  EXPECT_EQ(scheduler.contenders(), 2U);
}

TEST_F(ReadSchedulerTest, OneThatCannotReadOrHasLeftHoldsUpNoOther) {
  auto& leaver = enter('a');
  ReadScheduler::Ticket held_up([] { return Outcome::not_now; });
  scheduler.enter(held_up);
  enter('b');
  scheduler.withdraw(leaver);
  room = 1;
  scheduler.serve();
  EXPECT_EQ(served, "b");
}

}  // namespace
}  // namespace fanhub
