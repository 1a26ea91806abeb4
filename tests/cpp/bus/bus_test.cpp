#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <map>
#include <random>
#include <set>
#include <variant>

#include "bus/listeners.hpp"
#include "bus/publishes.hpp"

namespace fanhub::bus {
namespace {

/// A ZooKeeper and the link to it, which move one step at a time.
class World final : public Backend {
 public:
  struct Node {
    bool ours = false;
    std::optional<std::string> reply{};
  };

  [[nodiscard]] bool connected() const override { return up_; }
  void send(Call call, const std::string& id, std::string_view data) override {
    EXPECT_TRUE(up_);
    calls.push_back(call);
    outbound_.push_back({.call = call, .id = id, .text = std::string(data)});
  }
  bool raise_flag(const PendingReply& pending, bool replace) override {
    const bool in_the_way = !flags.insert(pending.id).second && !replace;
    flag_answers_.emplace_back(pending, in_the_way);
    return true;
  }
  void lower_flag(const std::string& id, bool remove) override {
    if (remove) flags.erase(id);
  }

  PendingReply listen(const std::string& id, Time deadline = Time::max()) {
    PendingReply pending{id, deadline, {}, std::make_shared<Future>(), std::make_shared<Future>()};
    listeners.add(pending);
    return pending;
  }

  FuturePtr publish(const std::string& id, const std::string& reply) {
    auto answer = std::make_shared<Future>();
    publishes.add({.id = id, .reply = reply, .answer = answer});
    return answer;
  }

  /// A write at version 0, by anyone.
  Status write(const std::string& id, const std::string& reply) {
    const auto node = nodes.find(id);
    if (node == nodes.end()) return Status::missing;
    if (node->second.reply) return Status::changed;
    node->second.reply = written[id] = reply;
    fire(id);
    return Status::ok;
  }

  bool serve() {
    if (outbound_.empty()) return false;
    Message message = outbound_.front();
    outbound_.pop_front();
    message.status = carry_out(message);
    inbound_.push_back(message);
    return true;
  }

  bool deliver() {
    if (inbound_.empty() || !up_) return false;
    const Message message = inbound_.front();
    inbound_.pop_front();
    tell(message);
    return true;
  }

  bool answer_flag() {
    if (flag_answers_.empty()) return false;
    const auto [pending, in_the_way] = flag_answers_.front();
    flag_answers_.pop_front();
    listeners.on_flag(pending, in_the_way);
    return true;
  }

  void settle() {
    mend();
    while (serve() || deliver() || answer_flag()) {
    }
  }

  /// Loses all that is on its way, except changes, which a reconnect makes up for.
  void cut() {
    up_ = false;
    std::deque<Message> lost = std::exchange(inbound_, {});
    for (const Message& message : std::exchange(outbound_, {})) lost.push_back(message);
    for (Message& message : lost) {
      message.status = Status::lost;
      if (message.call) {
        tell(message);
      } else {
        inbound_.push_back(message);
      }
    }
  }

  void mend() {
    if (std::exchange(up_, true)) return;
    listeners.on_connected();
    publishes.on_connected();
  }

  void expire_session() {
    up_ = false;
    inbound_.clear();
    outbound_.clear();
    watches.clear();
    std::erase_if(nodes, [](const auto& node) { return node.second.ours; });
    listeners.on_session_end(Error(Fault::bus, "expired"), std::nullopt);
    publishes.on_session_end(std::nullopt);
  }

  Settings settings = [] {
    Settings made;
    made.max_listeners = 100;
    return made;
  }();
  Listeners listeners{settings, *this};
  Publishes publishes{settings, *this};
  bool has_root = true;
  std::map<std::string, Node> nodes;
  std::map<std::string, std::string> written;
  std::set<std::string> watches;
  std::set<std::string> flags;
  std::vector<Call> calls;

 private:
  struct Message {
    /// None for a change.
    std::optional<Call> call;
    std::string id;
    std::string text{};
    Status status{};
    Node node{};
  };

  Status carry_out(Message& message) {
    const auto node = nodes.find(message.id);
    if (message.call == Call::make_root) has_root = true;
    if (message.call == Call::make_root) return Status::ok;
    if (message.call == Call::set) return write(message.id, message.text);
    if (message.call == Call::create) {
      if (!has_root) return Status::missing;
      return nodes.emplace(message.id, Node{.ours = true}).second ? Status::ok : Status::exists;
    }
    if (node == nodes.end()) return Status::missing;
    if (message.call == Call::watch) watches.insert(message.id);
    if (message.call == Call::watch || message.call == Call::read) {
      message.node = node->second;
      return Status::ok;
    }
    if (message.call == Call::withdraw && node->second.reply) return Status::changed;
    EXPECT_TRUE(node->second.ours);
    nodes.erase(node);
    fire(message.id);
    return Status::ok;
  }

  void fire(const std::string& id) {
    if (watches.erase(id) != 0) inbound_.push_back({.call = std::nullopt, .id = id});
  }

  void tell(const Message& message) {
    if (!message.call) {
      listeners.on_change(message.id);
      return;
    }
    const std::string text = message.node.reply.value_or("");
    const Result result{*message.call, message.status, message.node.ours,
                        message.node.reply.has_value(), text};
    if (result.call == Call::set) {
      publishes.on_result(result);
    } else {
      listeners.on_result(message.id, result);
    }
  }

  bool up_ = true;
  std::deque<std::pair<PendingReply, bool>> flag_answers_;
  std::deque<Message> outbound_;
  std::deque<Message> inbound_;
};

std::string told(const FuturePtr& answer) {
  if (!answer->wait({})) return "pending";
  try {
    const Future::Value& value = answer->result();
    if (const auto* text = std::get_if<std::string>(&value)) return *text;
    if (const auto* yes = std::get_if<bool>(&value)) return *yes ? "true" : "false";
    return "nothing";
  } catch (const Error& error) {
    return error.fault() == Fault::unknown_outcome ? "unknown" : error.what();
  }
}

TEST(Bus, AReplyCostsFourCalls) {
  World world;
  const PendingReply pending = world.listen("a");
  world.settle();
  world.write("a", "");
  world.settle();
  EXPECT_EQ(told(pending.ending), "");
  EXPECT_EQ(world.calls, (std::vector{Call::create, Call::watch, Call::read, Call::clear}));
}

TEST(Bus, ARequestIsArmedByItsNodeAndItsOwnFlag) {
  World world;
  world.flags.insert("a");
  const PendingReply pending = world.listen("a");
  world.serve();
  world.deliver();
  for (int answers = 0; answers < 2; ++answers) {
    EXPECT_EQ(told(pending.armed), "pending");
    world.answer_flag();
  }
  EXPECT_EQ(told(pending.armed), "nothing");
}

TEST(Bus, ATimeoutWaitsForTheVerdict) {
  World world;
  const PendingReply beaten = world.listen("a", Time());
  const PendingReply unbeaten = world.listen("b", Time());
  world.settle();
  world.listeners.expire(Time());
  world.write("a", "just in time");
  EXPECT_EQ(told(unbeaten.ending), "pending");
  world.settle();
  EXPECT_EQ(told(beaten.ending), "just in time");
  EXPECT_EQ(told(unbeaten.ending), "false");
}

TEST(Bus, APublishThatNeverArrivedIsSentAgain) {
  World world;
  world.nodes["a"];
  const FuturePtr answer = world.publish("a", "x");
  world.cut();
  world.settle();
  EXPECT_EQ(told(answer), "true");
}

TEST(Bus, ALostDeletionSparesTheNextOwnersNode) {
  World world;
  const PendingReply pending = world.listen("a");
  world.settle();
  world.write("a", "x");
  while (told(pending.ending) == "pending") world.serve(), world.deliver();
  world.serve();
  world.cut();
  world.nodes["a"];
  world.settle();
  EXPECT_TRUE(world.nodes.contains("a"));
  EXPECT_TRUE(world.listeners.idle());
}

TEST(Bus, AnIdWaitsForItsPredecessor) {
  World world;
  const PendingReply first = world.listen("a");
  EXPECT_THROW(world.listen("a"), Error);
  world.listeners.cancel(first);
  const PendingReply second = world.listen("a");
  EXPECT_THROW(world.listen("a"), Error);
  world.listeners.cancel(second);
  const PendingReply third = world.listen("a");
  world.settle();
  world.write("a", "x");
  world.settle();
  EXPECT_EQ(told(first.ending) + told(second.ending) + told(third.ending), "nothingnothingx");
}

void play(unsigned seed) {
  std::mt19937 chance(seed);
  World world;
  world.has_root = seed % 4 != 0;
  world.nodes["3"];
  const bool may_expire = seed % 3 == 0;
  std::vector<PendingReply> orders{world.listen("0")};
  std::map<std::string, FuturePtr> answers;
  Time now;
  for (int step = 0; step < 300; ++step) {
    const PendingReply some = orders[chance() % orders.size()];
    const std::string reply = "reply " + std::to_string(step);
    const auto dice = chance() % 100;
    if (dice < 5) {
      world.answer_flag();
    } else if (dice < 30) {
      world.serve();
    } else if (dice < 60) {
      world.deliver();
    } else if (dice < 68) {
      orders.push_back(world.listen(std::to_string(orders.size()), now + Time::duration(dice % 8)));
    } else if (dice < 74) {
      world.write(some.id, reply);
    } else if (dice < 80) {
      answers[reply] = world.publish(some.id, reply);
    } else if (dice < 86) {
      world.listeners.expire(now += Time::duration(1));
    } else if (dice < 88) {
      world.listeners.cancel(some);
    } else if (dice < 90) {
      world.cut();
    } else if (dice < 99) {
      world.mend();
    } else if (may_expire) {
      world.expire_session();
    }
  }
  world.listeners.close();
  world.settle();

  for (const PendingReply& pending : orders) {
    const std::string ending = told(pending.ending);
    ASSERT_NE(told(pending.armed), "pending");
    ASSERT_NE(ending, "pending");
    if (ending.starts_with("reply") ||
        (world.written.contains(pending.id) && pending.id != "3" && !may_expire)) {
      ASSERT_EQ(ending, world.written[pending.id]);
    }
    ASSERT_TRUE(pending.id == "3" || !ending.contains("already"));
  }
  for (const auto& [reply, answer] : answers) {
    const bool written = std::ranges::any_of(
        world.written, [&text = reply](const auto& each) { return each.second == text; });
    if (told(answer) != "unknown" && !may_expire) {
      ASSERT_EQ(told(answer), written ? "true" : "false");
    }
    ASSERT_NE(told(answer), "pending");
  }
  ASSERT_TRUE(world.listeners.idle() && world.publishes.idle());
  ASSERT_EQ(world.nodes.size(), 1);
  world.flags.erase("3");
  ASSERT_TRUE(world.watches.empty() && world.flags.empty() && !world.listeners.next_deadline());
  Stats stats;
  world.listeners.report(stats);
  std::int64_t ended = 0;
  for (const char* kind : {"replies", "timeouts", "cancelled", "failed"}) {
    ended += std::get<std::int64_t>(stats[kind]);
  }
  ASSERT_EQ(ended, std::ssize(orders));
  ASSERT_EQ(std::get<std::int64_t>(stats["listeners"]), 0);
}

TEST(Bus, EachRequestEndsOnceInRandomHistories) {
  for (unsigned seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    play(seed);
  }
}

}  // namespace
}  // namespace fanhub::bus
