#include "server/http/event_stream.hpp"

#include <utility>

#include "net/discard.hpp"
#include "protocol/messages.hpp"
#include "server/streaming_connection.hpp"

namespace fanhub {
namespace {

std::string id_line(const std::string& position) { return "id: " + position + "\n\n"; }

class EventStream final : public StreamingConnection {
 public:
  EventStream(ClientSocket socket, Hub& hub, Peers& peers)
      : StreamingConnection(std::move(socket), hub, peers, false), hub_(hub) {}

  void start(std::string_view head, SubscriptionSpec spec, std::optional<Seconds> lifetime) {
    // This comes first, since it is what ends the subscription if a later step fails.
    discard_input(outbox().socket().plain(), [this, alive = shared_from_this()](const ErrorCode&) {
      abort();
      stop();
    });
    // A client that has no id yet asks for the snapshot again when it reconnects.
    const bool resumable = !spec.snapshot;
    subscription_ = &subscriptions().add(std::move(spec));
    outbox().send_message(
        std::string(head) + "retry: 1000\n" +
        (resumable ? id_line(position_text(subscriptions().position(*subscription_))) : "\n"));
    subscriptions().start(*subscription_);
    outbox().open();
    limit_life(lifetime);
  }

  void shut_down() override {
    ending_ = true;
    outbox().seal();
    outbox().flush();
  }

  void hurry() override { outbox().finish(); }
  void abort() override { outbox().abort(); }

 private:
  void expire() override {
    stop();
    outbox().finish();
  }

  // It never speaks. If it has gone, its kernel says so or stops taking bytes.
  Clock::time_point heard_at(Clock::time_point now) override { return now; }

  void keep_up(Clock::time_point now, bool ping) override {
    if (ending_ || outbox().has_messages()) return;
    // More streams have appeared. The client comes back, and is told why it is refused.
    if (hub_.settings().streams.prefix && !subscription_->retired() &&
        hub_.streams_named(*subscription_) > few_streams) {
      expire();
      return;
    }
    if (const auto position = subscriptions().fresh_position(now, timeouts().position)) {
      outbox().send_message(id_line(*position));
    } else if (ping) {
      outbox().send_message(":\n\n");
    }
  }

  void on_end(EndReason /*why*/) override { shut_down(); }

  void on_flushed() override {
    if (subscription_ == nullptr || subscription_->held()) return;
    if (ending_) {
      outbox().finish();
    } else if (const auto gap = subscription_->backlog().take_gap()) {
      outbox().send_message(
          "event: gap\ndata: " + json_of({{.name = "reason", .value = gap->reason()}}) + "\n\n");
    }
  }

  Hub& hub_;
  ClientSubscription* subscription_ = nullptr;
  bool ending_ = false;
};

}  // namespace

void check_event_stream(const Selector& topics, const Hub& hub) {
  const std::size_t streams = hub.streams().named_for(topics).size();
  if (streams <= few_streams) return;
  throw Error(Fault::invalid_value,
              "these topics are read from " + std::to_string(streams) +
                  " streams, and an event's id can say where to resume in at most " +
                  std::to_string(few_streams) + "; use /ws");
}

void start_event_stream(ClientSocket socket, std::string_view head, SubscriptionSpec spec,
                        std::optional<Seconds> lifetime, Hub& hub, Peers& peers) {
  const auto stream = std::make_shared<EventStream>(std::move(socket), hub, peers);
  stream->contain([&] { stream->start(head, std::move(spec), lifetime); });
}

}  // namespace fanhub
