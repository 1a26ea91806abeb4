#include "protocol/protocol_session.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "protocol/messages.hpp"
#include "sync/turns.hpp"

namespace fanhub {
namespace {

using namespace std::chrono_literals;
using Op = ClientRequest::Op;

constexpr std::size_t max_queued_bytes = std::size_t{1} << 20;
// Clients send a request for each topic in a burst. Those that are taken together cost one change
// of the subscription, and if they resume, their events keep one order.
constexpr auto gathering_time = 1ms;

Field op(std::string_view name) { return {.name = "op", .value = name}; }

Field field_of(const TopicKey& key) { return {.name = key.name(), .value = key.text}; }

Field flag(std::string_view name, bool value) {
  return {.name = name, .value = value ? true_text : false_text, .kind = Kind::boolean};
}

double burst_of(const Limits& limits) {
  return (2 * static_cast<double>(limits.max_topics)) + limits.max_request_rate;
}

}  // namespace

ProtocolSession::ProtocolSession(const Parts& parts, ClientPolicy policy, EventFormats formats)
    : parts_(parts),
      limits_(policy.limits),
      topic_set_(parts.hub, parts.subscriptions, std::move(policy.allowed), formats),
      credit_(burst_of(limits_)) {}

void ProtocolSession::receive(const Message& message) {
  const std::size_t most = Limits::message_bytes_for(parts_.hub.settings().streams);
  if (message.bytes.size() > most) {
    parts_.host.close({.code = CloseFrame::too_big,
                       .reason = "a message is over " + std::to_string(most >> 10U) + " KiB"});
    return;
  }
  ClientRequest request = parse_request(message.bytes);
  if (request.keys.size() > limits_.max_topics) {
    close_for(std::to_string(limits_.max_topics) + " topics");
    return;
  }
  if (!admit(message.bytes.size() + ((request.keys.size() + 1) * sizeof(TopicKey)))) {
    parts_.host.close({.code = CloseFrame::try_again_later, .reason = "too many requests"});
    return;
  }
  const bool gather = !request.options.since.empty() || Clock::now() - worked_at_ < gathering_time;
  ClientRequest* const last = requests_.empty() ? nullptr : &requests_.back();
  if (last != nullptr && (request.op == Op::subscribe || request.op == Op::unsubscribe) &&
      last->op == request.op && last->options == request.options &&
      last->keys.size() + request.keys.size() <= limits_.max_topics) {
    std::ranges::move(request.keys, std::back_inserter(last->keys));
  } else {
    requests_.push_back(std::move(request));
  }
  schedule(gather ? gathering_time : 0ms);
}

bool ProtocolSession::admit(std::size_t bytes) {
  const auto now = Clock::now();
  const Seconds idle = now - std::exchange(credited_at_, now);
  credit_ = std::min(credit_ + (idle.count() * limits_.max_request_rate), burst_of(limits_)) - 1;
  queued_bytes_ += bytes;
  return credit_ >= 0 &&
         queued_bytes_ <= max_queued_bytes + (limits_.max_topics * 256) +
                              Limits::message_bytes_for(parts_.hub.settings().streams);
}

void ProtocolSession::on_progress() {
  // The host calls this again as soon as a report is out, which may be before `send_replies`
  // returns.
  if (std::exchange(reporting_, true)) return;
  while (!parts_.host.backed_up() && report_gap()) continue;
  reporting_ = false;
  if (parts_.host.backed_up()) return;
  if (!requests_.empty() || parts_.subscriptions.may_merge()) schedule(0s);
}

bool ProtocolSession::report_gap() {
  for (const auto& subscription : parts_.subscriptions.all()) {
    const auto gap = subscription->held() ? std::nullopt : subscription->backlog().take_gap();
    if (!gap) continue;
    std::vector<std::string> messages;
    for (const TopicKey& key : topic_set_.note_gap(*subscription, *gap)) {
      messages.push_back(
          json_of({op("gap"), field_of(key), {.name = "reason", .value = gap->reason()}}));
    }
    parts_.host.send_replies(messages);
    return true;
  }
  return false;
}

void ProtocolSession::tick(Clock::time_point now, Seconds position_interval) {
  if (!requests_.empty() || parts_.subscriptions.may_merge()) schedule(0s);
  if (parts_.host.backed_up()) return;
  if (const auto position = parts_.subscriptions.fresh_position(now, position_interval)) {
    parts_.host.send_replies(
        std::array{json_of({op("position"), {.name = "pos", .value = *position}})});
  }
}

void ProtocolSession::schedule(Clock::duration delay) {
  if (std::exchange(scheduled_, true)) return;
  const auto job = [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->parts_.host.contain([&] { self->work(); });
  };
  if (delay == 0s) {
    in_turn(parts_.executor, job);
  } else {
    alarm_.set(parts_.executor, Clock::now() + delay,
               [executor = parts_.executor, job] { in_turn(executor, job); });
  }
}

// One request for each turn, so that a client with many waits for its own, and nobody else does.
void ProtocolSession::work() {
  if (!requests_.empty() && may_answer()) {
    const ClientRequest request = std::move(requests_.front());
    requests_.pop_front();
    if (request.op == Op::subscribe) subscribe(request);
    if (request.op == Op::unsubscribe) unsubscribe(request);
    if (request.op == Op::status) report_status();
    if (request.op == Op::invalid) refuse(request, request.problem);
    worked_at_ = Clock::now();
  }
  if (requests_.empty()) queued_bytes_ = 0;
  const bool more = !requests_.empty() && may_answer();
  if (!more && parts_.subscriptions.may_merge()) parts_.subscriptions.merge();
  // Only now, since the flushes that the work causes are no reason for more.
  scheduled_ = false;
  if (more) schedule(0s);
}

bool ProtocolSession::may_answer() {
  if (parts_.subscriptions.left() || parts_.host.backed_up()) return false;
  const auto is_stale = [this](const auto& subscription) {
    const auto serials = subscription->backlog().waiting_slices();
    return serials && serials->first <= stale_through_;
  };
  if (stale_through_ > 0 && std::ranges::any_of(parts_.subscriptions.all(), is_stale)) return false;
  stale_through_ = 0;
  return true;
}

void ProtocolSession::subscribe(const ClientRequest& request) {
  if (const auto limit = topic_set_.limit_passed_by(request.keys, limits_.max_topics)) {
    close_for(*limit);
    return;
  }
  if (close_if_crowded()) return;
  TopicSet::Added added;
  try {
    added = topic_set_.add(request.keys, request.options);
  } catch (const Error& error) {
    refuse(request, error.what());
    return;
  }
  std::vector<std::string> messages;
  const std::string text = position_text(added.position);
  Field position{.name = "pos", .value = text};
  for (std::size_t i = 0; i < request.keys.size(); ++i) {
    const Field key = field_of(request.keys[i]);
    if (const std::string& problem = added.problems[i]; !problem.empty()) {
      messages.push_back(json_of({op("error"), key, {.name = "message", .value = problem}}));
      continue;
    }
    messages.push_back(json_of({op("subscribed"), key, position}));
    // A long position is sent once, however many topics start there.
    if (added.position.size() > few_streams)
      position = {.name = "pos", .value = {}, .kind = Kind::null};
  }
  parts_.host.send_replies(messages);
  if (added.subscription != nullptr) parts_.subscriptions.start(*added.subscription);
}

void ProtocolSession::unsubscribe(const ClientRequest& request) {
  topic_set_.remove(request.keys);
  // Taking a pattern away can leave many smaller ones.
  if (count_patterns(request.keys) > 0 && close_if_crowded()) return;
  for (const auto& subscription : parts_.subscriptions.all()) {
    if (const auto serials = subscription->backlog().waiting_slices()) {
      stale_through_ = std::max(stale_through_, serials->second);
    }
  }
  // Later requests wait for those records.
  if (stale_through_ > 0) parts_.subscriptions.hurry();
}

void ProtocolSession::refuse(const ClientRequest& request, const std::string& why) {
  const Field message{.name = "message", .value = why};
  std::vector<std::string> messages;
  messages.reserve(request.keys.size());
  for (const TopicKey& key : request.keys) {
    messages.push_back(json_of({op("error"), field_of(key), message}));
  }
  if (messages.empty()) messages.push_back(json_of({op("error"), message}));
  parts_.host.send_replies(messages);
}

void ProtocolSession::close_for(const std::string& limit) {
  parts_.host.close({.code = CloseFrame::too_big, .reason = "more than " + limit});
}

bool ProtocolSession::close_if_crowded() {
  if (topic_set_.crowded(limits_.max_topics)) parts_.subscriptions.merge();
  if (!topic_set_.crowded(limits_.max_topics)) return false;
  parts_.host.close({.code = CloseFrame::try_again_later, .reason = "too many replays at once"});
  return true;
}

void ProtocolSession::report_status() {
  const std::string lag = std::to_string(parts_.hub.scanner().lag_ms());
  const std::string entries = std::to_string(parts_.hub.scanner().entries());
  const auto& retain = parts_.hub.settings().retain;
  parts_.host.send_replies(std::array{json_of({
      op("status"),
      flag("connected", !parts_.health.problem()),
      {.name = "lag_ms", .value = lag, .kind = Kind::integer},
      {.name = "entries", .value = entries, .kind = Kind::integer},
      retain && !retain->empty() ? Field{.name = "retain", .value = *retain}
                                 : flag("retain", retain.has_value()),
  })});
}

}  // namespace fanhub
