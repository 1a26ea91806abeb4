#include "bus/listeners.hpp"

#include <utility>
#include <vector>

namespace fanhub::bus {
namespace {

// A reconnect names every watched path in one request, and the end of a session every node in one
// transaction. ZooKeeper takes neither above 1,048,575 bytes.
constexpr std::size_t max_weight = 1'000'000;
// Curator's parents are containers, which the server removes whenever they are empty.
constexpr int max_roots_made = 3;

Error duplicate(const std::string& id) {
  return {Fault::invalid_value, "the request id '" + id + "' already has a listener"};
}

Error closed_before_reply() { return {Fault::closed, "the bus closed before a reply came"}; }

template <class Map>
auto values_of(Map& map) {
  std::vector<typename Map::mapped_type*> values;
  values.reserve(map.size());
  for (auto& [key, value] : map) values.push_back(&value);
  return values;
}

}  // namespace

void Listeners::add(PendingReply pending) {
  const auto found = requests_.find(pending.id);
  Listener* const earlier = found == requests_.end() ? nullptr : &found->second;
  if (earlier != nullptr) {
    const bool leaving =
        earlier->stage == Stage::clearing || earlier->withdraw_reason == WithdrawReason::cancel;
    if (!leaving || earlier->successor) throw duplicate(pending.id);
  }
  if (pending_ >= settings_.max_listeners) {
    throw Error(Fault::bus, "too many listeners: " + std::to_string(pending_) +
                                " are waiting, which is `max_listeners`");
  }
  if (earlier == nullptr && weight_ + weight_of(pending.id) > max_weight) {
    throw Error(Fault::bus, "too many listeners: the paths of these " +
                                std::to_string(requests_.size()) +
                                " fill a ZooKeeper session; use shorter ids or another Bus");
  }
  ++pending_;
  if (earlier != nullptr) {
    earlier->successor = std::make_unique<PendingReply>(std::move(pending));
  } else {
    begin(std::move(pending));
  }
}

void Listeners::begin(PendingReply pending) {
  weight_ += weight_of(pending.id);
  Listener& request = requests_[pending.id];
  request.timer = deadlines_.emplace(pending.deadline, &request);
  request.pending = std::move(pending);
  advance(request);
}

void Listeners::cancel(const PendingReply& pending) {
  const auto found = requests_.find(pending.id);
  if (found == requests_.end()) return;
  Listener& request = found->second;
  if (request.pending.ending == pending.ending) {
    withdraw(request, WithdrawReason::cancel);
  } else if (request.successor && request.successor->ending == pending.ending) {
    request.successor.reset();
    --pending_;
    ++cancelled_;
    pending.armed->succeed();
    pending.ending->succeed();
  }
}

void Listeners::close() {
  for (Listener* request : values_of(requests_)) {
    drop_successor(*request, closed_before_reply());
    withdraw(*request, WithdrawReason::close);
  }
}

void Listeners::expire(Time now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Listener& request = *deadlines_.begin()->second;
    deadlines_.erase(deadlines_.begin());
    request.timer.reset();
    withdraw(request, WithdrawReason::timeout);
  }
}

void Listeners::withdraw(Listener& request, WithdrawReason withdraw_reason) {
  if (request.stage == Stage::clearing) return;
  if (request.withdraw_reason == WithdrawReason::none) request.withdraw_reason = withdraw_reason;
  if (request.stage != Stage::creating || request.busy || request.doubtful) {
    advance(request);
    return;
  }
  // It has waited for a connection, and has no node.
  if (withdraw_reason == WithdrawReason::timeout) {
    fail(request, Error(Fault::connection, "cannot connect to ZooKeeper at " + settings_.name));
  } else {
    end_withdrawn(request);
  }
  remove(request);
}

void Listeners::advance(Listener& request) {
  if (request.busy || !backend_.connected()) return;
  Call call{};
  if (std::exchange(request.stale, false)) {
    call = Call::read;
  } else if (request.stage == Stage::creating) {
    call = Call::create;
  } else if (request.stage == Stage::clearing) {
    call = Call::clear;
  } else if (request.withdraw_reason != WithdrawReason::none) {
    call = Call::withdraw;
  } else if (!request.watched) {
    call = Call::watch;
  } else {
    return;
  }
  request.busy = true;
  backend_.send(call, request.pending.id, {});
  // The flag is set meanwhile, but not over another's, since the id may prove to be taken.
  if (call == Call::create && request.flag == Flag::none) raise_flag(request, false);
}

void Listeners::on_result(const std::string& id, const Result& result) {
  if (result.call == Call::make_root) {
    root_denied_ = result.status == Status::denied;
    return;
  }
  Listener& request = requests_.at(id);
  request.busy = false;
  bool finished = false;
  if (result.status == Status::lost) {
    // A deletion is not repeated blindly, since by now the id might be someone else's.
    (request.stage == Stage::creating ? request.doubtful : request.stale) = true;
  } else if (request.stage == Stage::creating) {
    finished = after_creating(request, result);
  } else if (request.stage == Stage::waiting) {
    finished = after_waiting(request, result);
  } else {
    finished = after_clearing(result);
  }
  if (finished) {
    remove(request);
  } else {
    advance(request);
  }
}

bool Listeners::after_creating(Listener& request, const Result& result) {
  const bool created = result.call == Call::create;
  if (result.status == Status::ok && (created || result.ours)) {
    arm(request);
    return false;
  }
  if (result.status == Status::exists && request.doubtful) {
    request.stale = true;
    return false;
  }
  if (result.status == Status::missing && !created) return false;
  if (result.status == Status::missing && request.roots_made++ < max_roots_made) {
    if (backend_.connected()) backend_.send(Call::make_root, {}, {});
    return false;
  }
  if (result.status == Status::ok || result.status == Status::exists) {
    request.flag = Flag::none;
    backend_.lower_flag(request.pending.id, false);
    fail(request, duplicate(request.pending.id));
  } else if (result.status == Status::missing && root_denied_) {
    fail(request, refusal({.status = Status::denied}, "create " + settings_.root));
  } else {
    fail(request, refusal(result, "create " + path_of(request)));
  }
  return true;
}

bool Listeners::after_waiting(Listener& request, const Result& result) {
  const bool withdrawal = result.call == Call::withdraw;
  if (result.status == Status::changed) {
    request.stale = true;
    return false;
  }
  if (result.status != Status::ok && result.status != Status::missing) {
    fail(request, refusal(result, (withdrawal ? "delete " : "read ") + path_of(request)));
    return withdrawal;
  }
  if (!result.ours) {
    if (request.withdraw_reason == WithdrawReason::none) {
      fail(request, Error(Fault::bus, "another client deleted the node " + path_of(request)));
    } else {
      end_withdrawn(request);
    }
    return true;
  }
  if (result.replied) {
    ++replies_;
    retire(request);
    request.pending.armed->succeed();
    request.pending.ending->succeed(std::string(result.text));
  } else if (result.call == Call::watch) {
    request.watched = true;
  }
  return false;
}

bool Listeners::after_clearing(const Result& result) {
  return result.call == Call::clear || !result.ours;
}

void Listeners::on_change(const std::string& id) {
  const auto found = requests_.find(id);
  if (found == requests_.end() || found->second.stage != Stage::waiting) return;
  found->second.watched = false;
  found->second.stale = true;
  advance(found->second);
}

void Listeners::on_connected() {
  for (auto& [id, request] : requests_) advance(request);
}

void Listeners::on_session_end(const Error& error, const std::optional<Error>& unarmed) {
  for (Listener* request : values_of(requests_)) {
    if (unarmed) drop_successor(*request, *unarmed);
    if (request->stage == Stage::creating && !unarmed) {
      request->busy = request->stale = request->doubtful = false;
      continue;
    }
    if (request->stage == Stage::waiting) {
      fail(*request, error);
    } else if (request->stage == Stage::creating && unarmed) {
      fail(*request, *unarmed);
    }
    remove(*request);
  }
}

void Listeners::raise_flag(Listener& request, bool replace) {
  request.flag = backend_.raise_flag(request.pending, replace) ? Flag::asked : Flag::settled;
}

void Listeners::on_flag(const PendingReply& pending, bool in_the_way) {
  const auto found = requests_.find(pending.id);
  if (found == requests_.end() || found->second.pending.armed != pending.armed) return;
  Listener& request = found->second;
  request.flag = in_the_way ? Flag::in_the_way : Flag::settled;
  if (request.stage == Stage::waiting) arm(request);
}

void Listeners::arm(Listener& request) {
  request.stage = Stage::waiting;
  // The node is ours, so that flag is a dead listener's, and may expire too soon.
  if (request.flag == Flag::in_the_way) raise_flag(request, true);
  if (request.flag == Flag::settled) request.pending.armed->succeed();
}

void Listeners::end_withdrawn(Listener& request) {
  if (request.withdraw_reason == WithdrawReason::close) {
    fail(request, closed_before_reply());
    return;
  }
  retire(request);
  request.pending.armed->succeed();
  if (request.withdraw_reason == WithdrawReason::timeout) {
    ++timeouts_;
    request.pending.ending->succeed(false);
  } else {
    ++cancelled_;
    request.pending.ending->succeed();
  }
}

void Listeners::fail(Listener& request, const Error& error) {
  ++failed_;
  retire(request);
  request.pending.armed->fail(error);
  request.pending.ending->fail(error);
}

void Listeners::retire(Listener& request) {
  if (request.flag != Flag::none) backend_.lower_flag(request.pending.id, true);
  if (const auto timer = std::exchange(request.timer, std::nullopt)) deadlines_.erase(*timer);
  request.stage = Stage::clearing;
  request.stale = false;
  --pending_;
}

void Listeners::remove(Listener& request) {
  const std::unique_ptr<PendingReply> successor = std::move(request.successor);
  weight_ -= weight_of(request.pending.id);
  requests_.erase(requests_.find(request.pending.id));
  if (successor) begin(std::move(*successor));
}

void Listeners::drop_successor(Listener& request, const Error& error) {
  if (const std::unique_ptr<PendingReply> successor = std::move(request.successor)) {
    --pending_;
    ++failed_;
    successor->armed->fail(error);
    successor->ending->fail(error);
  }
}

std::optional<Time> Listeners::next_deadline() const {
  if (deadlines_.empty()) return std::nullopt;
  return deadlines_.begin()->first;
}

void Listeners::report(Stats& stats) const {
  stats["listeners"] = static_cast<std::int64_t>(pending_);
  stats["replies"] = replies_;
  stats["timeouts"] = timeouts_;
  stats["cancelled"] = cancelled_;
  stats["failed"] = failed_;
}

std::string Listeners::path_of(const Listener& request) const {
  return settings_.root + '/' + request.pending.id;
}

std::size_t Listeners::weight_of(const std::string& id) const {
  return sizeof(std::int32_t) + settings_.root.size() + 1 + id.size();
}

}  // namespace fanhub::bus
