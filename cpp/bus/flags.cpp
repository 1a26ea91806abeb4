#include "bus/flags.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::bus {
namespace {

// Time is counted in ticks, so a pause of this process is not taken for Redis's.
constexpr Seconds tick_period(0.05);
constexpr int ticks_of_retry_deadline = 5;
constexpr int ticks_between_probes = 10;

}  // namespace

Flags::Flags(const Executor& executor, const redis::Address& address, const Settings& settings,
             Log& log)
    : settings_(settings), log_(log), connection_(executor, address), timer_(executor) {}

void Flags::raise(const std::string& id, Seconds life, bool replace, Then then) {
  const std::string key = key_of(id);
  const auto expiry = Clock::now() + std::chrono::duration_cast<Clock::duration>(life);
  raised_[key] = expiry;
  set(key, expiry, replace, std::move(then));
  send();
}

void Flags::lower(const std::string& id, bool remove) {
  const std::string key = key_of(id);
  raised_.erase(key);
  if (remove) ask({"DEL", key}, nullptr);
  // On a busy bus it goes with the next command, or the next tick, and saves a round trip.
  const auto now = Clock::now();
  if (now - std::exchange(last_lowered_, now) > tick_period) send();
  keep_ticking();
}

void Flags::check(const std::string& id, Then then) {
  ask({"EXISTS", key_of(id)}, std::move(then));
  send();
}

void Flags::flush(std::function<void()> then) {
  if (idle()) {
    then();
  } else {
    check({}, [then = std::move(then)](bool /*no*/) { then(); });
  }
}

void Flags::set(const std::string& key, Clock::time_point expiry, bool replace, Then then) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(expiry - Clock::now()).count();
  const std::string life = std::to_string(std::max<std::int64_t>(left, 1));
  if (replace) {
    ask({"SET", key, "1", "PX", life}, std::move(then));
  } else {
    ask({"SET", key, "1", "PX", life, "NX"}, std::move(then));
  }
}

void Flags::ask(std::initializer_list<std::string_view> words, Then then) {
  if (health_ != Health::good && then) std::exchange(then, nullptr)(false);
  if (health_ == Health::down) return;
  next_.add(words);
  next_callers_.push_back(std::move(then));
}

void Flags::send() {
  keep_ticking();
  if (!callers_.empty() || next_callers_.empty()) return;
  callers_ = std::exchange(next_callers_, {});
  ticks_ = 0;
  connection_.send(
      {.commands = std::exchange(next_, {}),
       .on_replies = [this](redis::ReplyReader replies) { on_replies(replies); },
       .on_error = [this](const Error& error) { on_trouble(Health::down, error.what()); }});
}

void Flags::on_replies(redis::ReplyReader replies) {
  for (Then& then : callers_) {
    bool no = false;
    if (replies.at(redis::Replies::Type::integer)) {
      no = replies.integer() == 0;
    } else if (replies.at(redis::Replies::Type::nil)) {
      no = true;
      replies.skip();
    } else {
      replies.text();
    }
    if (then) std::exchange(then, nullptr)(no);
  }
  callers_.clear();
  const Health before = health_.exchange(Health::good);
  const auto earlier_link = std::exchange(link_number_, connection_.link_number());
  if (before == Health::down || (earlier_link != 0 && earlier_link != link_number_)) {
    for (const auto& [key, expiry] : raised_) set(key, expiry, true, nullptr);
  }
  send();
}

void Flags::on_trouble(Health health, const std::string& problem) {
  health_ = health;
  log_.write(Level::warning, "flags", [&] { return "the bus goes on without flags: " + problem; });
  for (auto* callers : {&callers_, &next_callers_}) {
    for (Then& then : *callers) {
      if (then) std::exchange(then, nullptr)(false);
    }
    if (health == Health::down) callers->clear();
  }
  if (health == Health::down) next_ = {};
}

void Flags::keep_ticking() {
  if (!std::exchange(ticking_, true)) after(timer_, tick_period, [this] { tick(); });
}

void Flags::tick() {
  ticking_ = false;
  if (idle() && raised_.empty() && health_ == Health::good) return;
  ++ticks_;
  if (callers_.empty() && ticks_ >= ticks_between_probes) {
    next_.add({"EXISTS", key_of({})});
    next_callers_.emplace_back();
  } else if (!callers_.empty() && ticks_ > ticks_of_retry_deadline && health_ == Health::good) {
    on_trouble(Health::silent, "Redis is slow to answer");
  }
  send();
}

std::string Flags::key_of(const std::string& id) const {
  return settings_.flag_prefix + id + settings_.flag_suffix;
}

}  // namespace fanhub::bus
