#include "runtime/bookmark.hpp"

#include <algorithm>
#include <utility>

#include "record/json_writer.hpp"
#include "stream/groups.hpp"

namespace fanhub {
namespace {

constexpr std::chrono::milliseconds save_period(250);
constexpr int ticks_to_release = 5;

void keep_earlier(Start& kept, const Position& position) {
  for (std::size_t i = 0; i < kept.size(); ++i) {
    std::optional<Mark>& mark = kept[i];
    if (!mark || position[i].id < mark->id) mark = position[i];
  }
}

stream::GroupPlace place_of(const Mark& mark) {
  return {.id = mark.id, .count = mark.basis == Mark::Basis::entry ? mark.count : unknown_count};
}

}  // namespace

Bookmark::Bookmark(const Executor& executor, redis::Connection& connection, std::string group,
                   Hub& hub, Log& log, std::function<bool()> serving)
    : connection_(connection),
      group_(std::move(group)),
      hub_(hub),
      log_(log),
      serving_(std::move(serving)),
      timer_(executor),
      held_(hub.settings().streams.size()),
      saved_(held_.size()) {}

void Bookmark::load(std::size_t stream, const std::function<void()>& on_done,
                    const std::function<void(const Error&)>& on_error) {
  const std::string& key = hub_.settings().streams[stream];
  const auto on_place = [=, this](std::optional<stream::GroupPlace> place) {
    const Mark live = hub_.position()[stream];
    saved_[stream] = place ? Mark{.id = place->id, .count = place->count} : live;
    if (!place) {
      stream::write_group(connection_, key, group_, place_of(live), on_done, on_error);
      return;
    }
    if (place->id != live.id) held_[stream] = saved_[stream];
    on_done();
  };
  stream::read_group(connection_, key, group_, on_place, on_error);
}

void Bookmark::start() {
  after(timer_, save_period, [this] { tick(); });
}

void Bookmark::follow(std::shared_ptr<Mailbox> mailbox, Subscription& subscription) {
  collect_ended();
  if (subscription.since.empty() && !subscription.snapshot) subscription.since = held_;
  mailboxes_.push_back(std::move(mailbox));
}

void Bookmark::stop() {
  if (!std::exchange(stopped_, true)) collect_ended();
  timer_.cancel();
}

void Bookmark::tick() {
  if (stopped_) return;
  collect_ended();
  ticks_in_use_ = hub_.has_subscribers() || serving_() ? ticks_in_use_ + 1 : 0;
  if (ticks_in_use_ >= ticks_to_release) std::ranges::fill(held_, std::nullopt);
  if (saving_ == 0) save();
  start();
}

void Bookmark::collect_ended() {
  Start left(held_.size());
  const auto ended = std::erase_if(mailboxes_, [&](const std::shared_ptr<Mailbox>& mailbox) {
    if (!mailbox->ended()) return false;
    keep_earlier(left, mailbox->position({}, true));
    return true;
  });
  if (ended == 0 || hub_.has_subscribers()) return;
  held_ = std::move(left);
  ticks_in_use_ = 0;
}

void Bookmark::save() {
  // Mailboxes have started from the held place, and now speak for it.
  Start places = mailboxes_.empty() ? held_ : Start(held_.size());
  keep_earlier(places, hub_.position());
  for (const auto& mailbox : mailboxes_) {
    keep_earlier(places, mailbox->position(hub_.position(*mailbox), true));
  }

  for (std::size_t i = 0; i < places.size(); ++i) {
    if (places[i] == saved_[i]) continue;
    ++saving_;
    const auto on_done = [this, i, mark = places[i]] {
      --saving_;
      saved_[i] = mark;
    };
    const auto on_error = [this](const Error& error) {
      --saving_;
      log_.write(Level::warning, "bookmark", [&] {
        return "cannot save the place of group " + quote(group_) + ": " + error.what();
      });
    };
    stream::write_group(connection_, hub_.settings().streams[i], group_,
                        place_of(places[i].value_or(Mark{})), on_done, on_error);
  }
}

}  // namespace fanhub
