#include "runtime/bookmark.hpp"

#include <algorithm>

#include "record/json_writer.hpp"
#include "stream/groups.hpp"

namespace fanhub {
namespace {

constexpr std::chrono::milliseconds save_period(250);
constexpr std::chrono::seconds resume_window(1);
constexpr std::chrono::seconds shutdown_window(30);

/// `marks` is a Position or a Start.
template <class Marks>
void keep_earlier(Start& kept, const Marks& marks) {
  for (std::size_t i = 0; i < kept.size(); ++i) {
    std::optional<Mark>& old = kept[i];
    const std::optional<Mark> mark = marks[i];
    if (mark && (!old || mark->id < old->id)) old = mark;
  }
}

stream::GroupPlace place_of(const Mark& mark) {
  return {.id = mark.id, .count = mark.basis == Mark::Basis::entry ? mark.count : unknown_count};
}

}  // namespace

Bookmark::Bookmark(const Executor& executor, redis::Connection& connection, const Settings& settings,
                   Hub& hub, Log& log, std::function<bool()> serving)
    : connection_(connection),
      group_(settings.group.value_or("")),
      hub_(hub),
      log_(log),
      serving_(std::move(serving)),
      timer_(executor),
      loaded_(hub.settings().streams.size()),
      saved_(loaded_.size()) {}

void Bookmark::load(std::size_t stream, const std::function<void()>& on_done,
                    const std::function<void(const Error&)>& on_error) {
  const std::string& key = hub_.settings().streams[stream];
  const auto on_place = [=, this](std::optional<stream::GroupPlace> found) {
    const Mark live = hub_.position()[stream];
    if (!found) {
      saved_[stream] = live;
      stream::write_group(connection_, key, group_, place_of(live), /*move=*/false, on_done,
                          on_error);
      return;
    }
    backlog_ = backlog_ || found->id != live.id;
    loaded_[stream] = saved_[stream] = Mark{.id = found->id, .count = found->count};
    on_done();
  };
  stream::read_group(connection_, key, group_, on_place, on_error);
}

void Bookmark::start() {
  after(timer_, save_period, [this] { tick(); });
}

void Bookmark::follow(std::shared_ptr<Mailbox> mailbox, Subscription& subscription) {
  if (subscription.remote || !subscription.since.empty()) return;
  const auto now = Clock::now();
  first_followed_ = first_followed_.value_or(now);
  if (now - *first_followed_ <= resume_window && !subscription.snapshot) {
    subscription.since = loaded_;
  }
  // It carries on for those that have ended, if they were all there was.
  if (std::ranges::all_of(mailboxes_, &Mailbox::ended)) {
    mailboxes_.clear();
    ended_.clear();
  }
  mailboxes_.push_back(std::move(mailbox));
}

void Bookmark::stop() {
  stopped_ = true;
  timer_.cancel();
}

void Bookmark::tick() {
  if (stopped_) return;
  const auto now = Clock::now();
  Start left(saved_.size());
  const auto ended = std::erase_if(mailboxes_, [&](const std::shared_ptr<Mailbox>& mailbox) {
    if (mailbox->ended()) keep_earlier(left, mailbox->position({}, true));
    return mailbox->ended();
  });
  if (ended > 0) ended_.emplace_back(now, std::move(left));
  while (!mailboxes_.empty() && !ended_.empty() && now - ended_.front().first > shutdown_window) {
    ended_.pop_front();
  }
  if (saving_ == 0) save();
  start();
}

Start Bookmark::place() const {
  Start place = backlog_ && !first_followed_ && !serving_() ? saved_ : Start(saved_.size());
  keep_earlier(place, hub_.position());
  for (const auto& [when, left] : ended_) keep_earlier(place, left);
  for (const auto& mailbox : mailboxes_) {
    keep_earlier(place, mailbox->position(hub_.position(*mailbox), true));
  }
  return place;
}

void Bookmark::save() {
  const Start places = place();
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
                        place_of(places[i].value_or(Mark{})), /*move=*/true, on_done, on_error);
  }
}

}  // namespace fanhub
