// A socket's life, a line for each step: "+TOPIC" adds a record, "?" reads a page for whoever is
// catching up, "!" sends what waits, and anything else is a request of the /ws protocol.
// No record may come twice, and none that the client may not read.

#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "cpp/fakes.hpp"
#include "fuzz/fuzz.hpp"
#include "protocol/client_request.hpp"
#include "protocol/topic_set.hpp"

using namespace fanhub;

namespace {

class Client final : public SubscriptionWriter {
 public:
  Client() { hub_.scanner().begin(testing::key_at(0), stream_.info()); }
  ~Client() override { subscriptions_.leave(); }

  void add(std::string_view topic) {
    stream_.add({.ms = stream_.size() + 1}, std::string(topic), "v");
    hub_.scanner().read_live(stream_.read(hub_.live_id(testing::tag_at(0)), 1)->page);
  }

  void catch_up() {
    if (const auto request = hub_.scanner().next_request()) {
      hub_.scanner().read_requested(*request, stream_.read(request->from.mark.id, 2)->page);
    }
  }

  void drain() {
    for (const auto& subscription : subscriptions_.all()) {
      while (!subscription->backlog().empty()) {
        if (const auto gap = subscription->backlog().take_gap()) {
          may_repeat_ = true;
          topic_set_.note_gap(*subscription, *gap);
        }
        if (const auto slice = subscription->backlog().take(1)) check(*slice);
      }
      subscriptions_.progressed(*subscription);
    }
    subscriptions_.merge();
  }

  void ask(const ClientRequest& request) {
    if (request.op == ClientRequest::Op::unsubscribe) {
      may_repeat_ = true;
      topic_set_.remove(request.keys);
    } else if (request.op == ClientRequest::Op::subscribe) {
      try {
        const auto added = topic_set_.add(request.keys, request.options);
        if (added.subscription != nullptr) subscriptions_.start(*added.subscription);
      } catch (const Error& error) {
        require(error.fault() == Fault::invalid_value);
      }
    }
  }

 private:
  std::shared_ptr<void> keep_alive() override { return nullptr; }
  bool offer(ClientSubscription& subscription, std::span<const Slice> slices) override {
    const bool room = subscription.backlog().has_room();
    if (room) subscription.backlog().put(slices);
    return room;
  }
  [[nodiscard]] bool takes_records() const override { return true; }
  void wake() override {}
  void wake_at(Clock::time_point /*time*/) override {}
  void drop() override {}
  void end(EndReason /*why*/) override {}

  void check(const Slice& slice) {
    const Packed record(slice.bytes().data());
    require(allowed_.matches(record.topic()));
    if (slice.batch->stream != no_stream) require(seen_.insert(record.id()).second || may_repeat_);
  }

  static HubSettings settings() {
    HubSettings settings = testing::settings_for(1);
    settings.retain = "";
    settings.max_buffer = 600;
    return settings;
  }

  const Selector allowed_{{"7"}, {"a"}};
  testing::FakeStream stream_;
  Log log_;
  Hub hub_{settings(), log_, [] {}};
  ClientSubscriptions subscriptions_{hub_, *this};
  TopicSet topic_set_{hub_, subscriptions_, allowed_, {.plain = pack, .timed = pack}};
  std::set<EntryId> seen_;
  bool may_repeat_ = false;
};

}  // namespace

void fuzz(std::string_view input) {
  Client client;
  while (!input.empty()) {
    const std::string_view line = take_until(input, '\n');
    if (line.starts_with('+')) {
      client.add(line.substr(1));
    } else if (line == "?") {
      client.catch_up();
    } else if (line == "!") {
      client.drain();
    } else {
      client.ask(parse_request(line));
    }
  }
  client.drain();
}
