#include "runtime/stream_finder.hpp"

#include <algorithm>
#include <utility>

#include "record/quote.hpp"

namespace fanhub {
namespace {

// From the beginning of one search to that of the next.
constexpr std::chrono::milliseconds search_period(2000);
// After a search, even if a subscriber waits for another.
constexpr std::chrono::milliseconds least_rest(100);

}  // namespace

StreamFinder::StreamFinder(const Executor& executor, const redis::Address& address,
                           const std::string& prefix, Hub& hub, Log& log)
    : prefix_(prefix), hub_(hub), log_(log), connection_(executor, address), timer_(executor) {}

void StreamFinder::find(const std::function<void(const std::set<std::string>&)>& on_keys,
                        const std::function<void(const Error&)>& on_error) {
  began_at_ = Clock::now();
  search_.run(nullptr, [=, this](const stream::KeyList& list) {
    if (list.failure) {
      const Error& error = *list.failure;
      if (const auto delay =
              stream::is_temporary(error) ? retry_deadline_.after(error) : std::nullopt) {
        after(timer_, *delay, [=, this] { find(on_keys, on_error); });
      } else {
        on_error(error);
      }
    } else if (!list.complete || list.keys.size() > max_streams) {
      on_error(Error(Fault::invalid_value, describe_too_many(prefix_)));
    } else {
      on_keys(list.keys);
    }
  });
}

void StreamFinder::start(std::function<void(const std::string&)> on_added) {
  on_added_ = std::move(on_added);
  rest();
}

void StreamFinder::on_demand() {
  if (on_added_ && !searching_ && !problem_ && hub_.scanner().wants_search()) rest();
}

void StreamFinder::stop() {
  on_added_ = nullptr;
  timer_.cancel();
  connection_.close();
}

void StreamFinder::rest() {
  Clock::time_point due = ended_at_ + least_rest;
  if (problem_ || !hub_.scanner().wants_search()) due = std::max(due, began_at_ + search_period);
  after(timer_, due - Clock::now(), [this] { search(); });
}

void StreamFinder::search() {
  if (!on_added_ || std::exchange(searching_, true)) return;
  timer_.cancel();
  began_at_ = Clock::now();
  ended_.clear();
  hub_.scanner().begin_search();
  search_.run(&timer_, [this](const stream::KeyList& list) {
    if (!on_added_) return;
    take(list);
    searching_ = false;
    ended_at_ = Clock::now();
    rest();
  });
}

void StreamFinder::take(const stream::KeyList& list) {
  if (list.failure) {
    problem_ =
        "cannot look for streams that start with " + quote(prefix_) + ": " + list.failure->what();
    log_.write(Level::warning, "search", [this] { return problem_.value_or("") + "; retrying"; });
    return;
  }
  problem_ = list.complete ? std::nullopt
                           : std::optional(describe_too_many(prefix_) + ", or delete dead letters");
  for (const std::string& key : list.keys) {
    if (!ended_.contains(tag_of(key)) && hub_.scanner().add(key)) on_added_(key);
  }
  hub_.scanner().end_search();
}

}  // namespace fanhub
