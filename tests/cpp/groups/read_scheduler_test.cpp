#include "groups/read_scheduler.hpp"

#include <gtest/gtest.h>

#include <string>

namespace fanhub {
namespace {

TEST(ReadScheduler, AskingAgainWithNoRoomKeepsThePlaceInLine) {
  asio::io_context io;
  ReadScheduler scheduler(io.get_executor(), {});
  std::size_t room = 0;
  std::string served;
  const auto request_of = [&](char name) {
    return [&, name] {
      if (served.size() == room) return ReadScheduler::Outcome::no_room;
      served += name;
      return ReadScheduler::Outcome::started;
    };
  };
  ReadScheduler::Ticket first(request_of('a'));
  ReadScheduler::Ticket second(request_of('b'));
  scheduler.enter(first);
  scheduler.enter(second);
  scheduler.enter(first);
  room = 1;
  scheduler.retry();
  EXPECT_EQ(served, "a");
  room = 2;
  scheduler.enter(second);
  EXPECT_EQ(served, "ab");
}

}  // namespace
}  // namespace fanhub
