#include "web/event_stream.hpp"

#include <utility>

#include "web/discard.hpp"
#include "web/messages.hpp"
#include "web/recipient.hpp"

namespace fanhub::web {
namespace {

std::string place(const std::string& position) { return "id: " + position + "\n\n"; }

class EventStream final : public Recipient {
 public:
  EventStream(Wire wire, Hub& hub, Peers& peers) : Recipient(std::move(wire), hub, peers, false) {}

  void start(std::string_view head, Subscription subscription, std::optional<Seconds> lifetime) {
    // This comes first, since it is what ends the subscription if a later step fails.
    discard_input(outbox().wire().socket(), [this, alive = shared_from_this()](const ErrorCode&) {
      abort();
      stop();
    });
    // A client that has no id yet asks for the snapshot again when it reconnects.
    const bool resumable = !subscription.snapshot;
    subscription.interest.format = write_server_sent;
    lane_ = &lanes().add(std::move(subscription));
    outbox().send_message(std::string(head) + "retry: 1000\n" +
                          (resumable ? place(lanes().text_of(lanes().position(*lane_))) : "\n"));
    lanes().release(*lane_);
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
    if (const auto position = lanes().fresh_position(now, timeouts().position)) {
      outbox().send_message(place(*position));
    } else if (ping) {
      outbox().send_message(":\n\n");
    }
  }

  void on_end(Ending /*why*/) override { shut_down(); }

  void on_flushed() override {
    if (lane_ == nullptr || lane_->held()) return;
    if (ending_) {
      outbox().finish();
    } else if (const auto gap = lane_->backlog().take_gap()) {
      outbox().send_message(
          "event: gap\ndata: " + json_of({{.name = "reason", .value = gap->reason()}}) + "\n\n");
    }
  }

  Lane* lane_ = nullptr;
  bool ending_ = false;
};

}  // namespace

void start_event_stream(Wire wire, std::string_view head, Subscription subscription,
                        std::optional<Seconds> lifetime, Hub& hub, Peers& peers) {
  const auto stream = std::make_shared<EventStream>(std::move(wire), hub, peers);
  stream->contain([&] { stream->start(head, std::move(subscription), lifetime); });
}

}  // namespace fanhub::web
