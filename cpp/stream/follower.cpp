#include "stream/follower.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "record/stream_keys.hpp"
#include "redis/cluster/slots.hpp"
#include "stream/linger.hpp"

namespace fanhub::stream {
namespace {

constexpr std::chrono::milliseconds poll_pause(50);
// With more streams than this, a sweep comes once a second, and is of so many at most.
constexpr std::size_t most_always_swept = 4;
constexpr std::size_t most_in_sweep = 500;
constexpr std::size_t most_queries = 256;
// Behind a proxy, a late replica can take the place of a level one while the link lasts.
constexpr std::chrono::seconds wait_on_level_link(5);

// A larger entry is not asked for a second time.
constexpr std::size_t most_overlap_bytes = std::size_t{1} << 20;

}  // namespace

Follower::Follower(const Dependencies& dependencies)
    : connection_(dependencies.executor, dependencies.address),
      name_(dependencies.address.name()),
      found_(dependencies.found),
      linger_(dependencies.linger),
      log_(dependencies.log),
      pages_(connection_),
      watch_(dependencies.linger),
      timer_(dependencies.executor) {}

void Follower::add(const std::string& key) {
  const StreamTag stream = tag_of(key);
  const State state{.stream = stream, .key = key, .slot = redis::slot_of(key)};
  enqueue(states_.try_emplace(stream, state).first->second);
  if (std::exchange(idle_, false)) after(timer_, {}, [this] { ask(); });
}

std::optional<std::string> Follower::outage() const {
  if (outage_) return outage_;
  for (const auto& [stream, state] : states_) {
    if (state.wrong_type) return state.wrong_type;
  }
  return std::nullopt;
}

void Follower::probe(const OnPages& on_pages, const std::function<void(const Error&)>& on_error) {
  if (queue_.empty()) {
    enqueue_all();
    on_pages(std::exchange(received_, {}));
    return;
  }
  const std::vector<PageQuery> queries = take_queries(/*probes=*/true);
  redis::Request request;
  pages_.ask(request.commands, queries);
  request.on_error = [=, this](const Error& error) {
    if (const auto delay = is_temporary(error) ? retry_deadline_.after(error) : std::nullopt) {
      warn_of_outage(error);
      for (const PageQuery& query : queries) enqueue(states_.at(query.stream));
      after(timer_, *delay, [=, this] { probe(on_pages, on_error); });
    } else {
      on_error(error);
    }
  };
  request.on_replies = [=, this](redis::ReplyReader replies) {
    const std::size_t before = received_.size();
    read_pages(replies, queries);
    for (Page& page : std::span(received_).subspan(before)) {
      State& state = states_.at(page.stream);
      state.link = connection_.link_number();
      state.passed = page.info.added;
      state.level_at = Clock::now();
      note_counters(page);
      page.entries = {};
      if (found_ && !page.info.exists) states_.erase(page.stream);
    }
    probe(on_pages, on_error);
  };
  connection_.send(std::move(request));
}

void Follower::start(Client client, std::function<bool()> split) {
  client_ = std::move(client);
  split_ = std::move(split);
  ask();
}

void Follower::close() {
  client_ = {};
  timer_.cancel();
  connection_.close();
}

void Follower::give_up() {
  close();
  states_.clear();
  outage_.reset();
}

void Follower::enqueue(State& state) {
  if (!std::exchange(state.queued, true)) queue_.push_back(state.stream);
}

void Follower::enqueue_all() {
  for (auto& [stream, state] : states_) enqueue(state);
}

// Among few streams, workers read on their own, and nobody waits for this.
Clock::duration Follower::skim_pause() const {
  const bool is_awaited = found_ || states_.size() > few_streams;
  return std::max<Clock::duration>(std::chrono::milliseconds(2), (is_awaited ? 1 : 5) * linger_);
}

bool Follower::always_sweeps() const {
  return states_.size() <= most_always_swept && !watch_.is_paced(states_.size());
}

void Follower::sweep(Clock::time_point now) {
  if (!always_sweeps() && now < next_sweep_) return;
  next_sweep_ = now + Watch::block_time;
  auto next = states_.upper_bound(swept_through_);
  for (std::size_t left = std::min(states_.size(), most_in_sweep); left > 0; --left, ++next) {
    if (next == states_.end()) next = states_.begin();
    enqueue(next->second);
    swept_through_ = next->first;
  }
}

EntryId Follower::place_of(const State& state) const {
  return state.ahead ? *state.ahead : client_.position(state.stream).value_or(EntryId{});
}

std::vector<PageQuery> Follower::take_queries(bool probes) {
  const std::size_t count = std::min(queue_.size(), most_queries);
  const bool counts_only = probes || client_.skims();
  // The streams that have entries share a reply's size.
  const auto active =
      std::count_if(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(count),
                    [this](StreamTag stream) {
                      const auto found = states_.find(stream);
                      return found != states_.end() && found->second.active;
                    });
  std::vector<PageQuery> queries;
  for (std::size_t left = count; left > 0; --left, queue_.pop_front()) {
    const auto found = states_.find(queue_.front());
    if (found == states_.end() || !std::exchange(found->second.queued, false)) continue;
    const State& state = found->second;
    const EntryId place = probes ? EntryId{} : place_of(state);
    queries.push_back(
        {.stream = state.stream,
         .key = state.key,
         .after = place,
         .count = counts_only ? 1 : state.size.count(std::max<std::size_t>(1, active)),
         .overlap = place && place == state.newest});
  }
  return queries;
}

void Follower::ask() {
  if (!client_.position) return;
  idle_ = states_.empty();
  if (idle_) return;
  Asked asked{.at = Clock::now(), .watches = true, .queries = {}};
  sweep(asked.at);
  const auto due =
      watch_.is_paced(states_.size()) ? std::max(watch_.due(), linger_until_) : linger_until_;
  if (asked.at < due) {
    asked.watches = false;
    if (queue_.empty() || (!behind_ && asked.at < linger_until_)) {
      after(timer_, (queue_.empty() ? due : linger_until_) - asked.at, [this] { ask(); });
      return;
    }
  }
  asked.queries = take_queries(/*probes=*/false);
  asked.partial = !queue_.empty();
  asked.steady = std::exchange(steady_, false);
  if (asked.steady) {
    asked.watches = false;
    for (PageQuery& query : asked.queries) query.expects_end = query.overlap;
  }
  if (!asked.watches && asked.queries.empty()) {
    after(timer_, {}, [this] { ask(); });
    return;
  }
  // Redis runs what follows a blocking read as soon as that returns, and answers all at once.
  redis::Request request;
  if (asked.watches) ask_watch(request);
  pages_.ask(request.commands, asked.queries);
  request.on_replies = [this, asked = std::move(asked)](redis::ReplyReader replies) {
    receive(replies, asked);
  };
  request.on_error = [this](const Error& error) { retry(error); };
  connection_.send(std::move(request));
}

void Follower::ask_watch(redis::Request& request) {
  // A key that is no stream would fail the watch for the others, if there are any.
  const bool all_wrong_type =
      std::ranges::all_of(states_, [](auto& each) { return !!each.second.wrong_type; });
  places_.clear();
  for (const auto& [stream, state] : states_) {
    if (!state.wrong_type || all_wrong_type)
      places_.push_back({.key = state.key, .slot = state.slot, .after = place_of(state)});
  }
  // After an outage it barely blocks, so that recovery shows without delay.
  watch_.ask(request, places_, /*hurried=*/outage_ || owed_ || !queue_.empty());
}

void Follower::receive(redis::ReplyReader replies, const Asked& asked) {
  // This comes before any page is counted as had, since it throws if the watch was refused.
  const Watch::Outcome outcome = asked.watches ? read_watch(replies) : Watch::Outcome::done;
  if (outcome != Watch::Outcome::done) enqueue_all();
  if (outcome == Watch::Outcome::cross_slot) {
    if (!split_ || !split_()) ask();
    return;
  }
  received_.clear();
  read_pages(replies, asked.queries);
  bool continues = true;
  for (Page& page : received_) continues = note_page(page, asked.at) && continues;
  const bool at_end = std::ranges::all_of(received_, &Page::at_end);
  std::size_t entries = 0;
  for (const Page& page : received_) entries += page.entries.size();
  const bool saw_entries = !woken_.empty();
  behind_ = asked.partial || owed_;
  for (const StreamTag stream : std::exchange(woken_, {})) {
    State& state = states_.at(stream);
    if (!state.seen) continue;
    behind_ = state.active = true;
    enqueue(state);
  }
  if (!continues || !at_end || !short_.empty()) {
    linger_until_ = {};
  } else if (saw_entries || (asked.steady && entries > 0)) {
    linger_until_ = Clock::now() + linger_;
    // Only a watch can tell whether a stream that ends had more.
    steady_ = entries > 1 && linger_ > Clock::duration::zero() && !behind_ && !found_ &&
              always_sweeps() && !client_.skims();
  }

  backoff_.reset();
  if (std::exchange(outage_, std::nullopt)) {
    log_.write(Level::warning, "recovered",
               [this] { return "reading from Redis at " + name_ + " again"; });
  }

  // Redis builds the next reply while this one is routed.
  const bool pauses = at_end ? outcome == Watch::Outcome::refused : client_.skims();
  const bool early = !pauses && continues;
  if (early) ask();
  for (const Page& page : received_) {
    client_.on_page(page);
    states_.at(page.stream).ahead.reset();
    if (!client_.position(page.stream)) states_.erase(page.stream);
  }
  if (pauses) {
    after(timer_, at_end ? poll_pause : skim_pause(), [this] { ask(); });
  } else if (!early) {
    ask();
  }
}

Watch::Outcome Follower::read_watch(redis::ReplyReader& replies) {
  woken_.clear();
  return watch_.read(replies, [this](std::string_view key, EntryId id) {
    const auto found = states_.find(tag_of(key));
    if (found == states_.end()) return;
    found->second.seen = id;
    woken_.push_back(found->first);
  });
}

void Follower::read_pages(redis::ReplyReader& replies, std::span<const PageQuery> queries) {
  std::set<StreamTag> settled;
  const auto on_wrong_type = [&](const PageQuery& query, const Error& error) {
    settled.insert(query.stream);
    if (found_) {
      received_.push_back({.stream = query.stream,
                           .after = query.after,
                           .info = {},
                           .entries = {},
                           .at_end = true});
    } else if (client_.position) {
      note_wrong_type(states_.at(query.stream), error);
    } else {
      throw Error(error);
    }
  };
  const std::span<Page> pages = pages_.read(replies, queries, on_wrong_type);
  received_.insert(received_.end(), pages.begin(), pages.end());
  owed_ = pages.size() + settled.size() < queries.size();
  if (!owed_) return;
  for (const Page& page : pages) settled.insert(page.stream);
  for (const PageQuery& query : queries) {
    if (!settled.contains(query.stream)) enqueue(states_.at(query.stream));
  }
}

bool Follower::has_forked(const State& state, const Page& page) {
  const StreamInfo& info = page.info;
  if (!page.after || page.after != state.newest || info.last < page.after) return false;
  if (page.overlap) return fingerprint_of(page.overlap->words) != state.fingerprint;
  // An entry that is missing may have been removed, and XTRIM ACKED shows that only in the count.
  return info.counted() && info.length > 0 && info.first <= page.after &&
         info.deleted < page.after && info.removed() <= state.removed;
}

bool Follower::note_page(Page& page, Clock::time_point asked_at) {
  State& state = states_.at(page.stream);
  const bool seen_has_gone = state.seen && (page.info.length == 0 || state.seen < page.info.first);
  page.watched = state.level_at && watch_.unbroken_since(*state.level_at) && !seen_has_gone;
  state.seen = {};
  if (has_forked(state, page)) {
    // The counters show that only at the stream's end, if at all. So the page is cut back to what
    // the server has before the entry, which shows the reset at once.
    page.info.last = page.after.previous();
    page.entries = {};
    page.at_end = true;
    state.newest = {};
  }
  const bool level_link = state.link == connection_.link_number();
  if (page.short_replica) {
    const auto now = Clock::now();
    const auto since = state.short_since.value_or(now);
    state.short_since = since;
    page.may_be_late = !level_link || (page.info.exists && now - since < wait_on_level_link);
  } else {
    state.short_since.reset();
    if (page.at_end) state.link = connection_.link_number();
  }
  state.size.observe(page, state.passed);
  if (!page.entries.empty()) {
    const Entry& newest = page.entries.back();
    state.newest = newest.size <= most_overlap_bytes ? newest.id() : EntryId{};
    state.fingerprint = fingerprint_of(newest.words);
    state.removed = page.info.removed();
  }
  if (page.at_end) {
    state.passed = page.info.added;
  } else if (state.passed != unknown_count) {
    state.passed += std::ssize(page.entries);
  }
  state.wrong_type.reset();
  note_counters(page);

  const bool continues = client_.continues(page);
  if (continues) state.ahead = page.scanned_through();
  state.level_at = continues && page.at_end ? std::optional(asked_at) : std::nullopt;
  state.active = !page.entries.empty() || page.info.last < page.after;
  // Behind a blocking read, a page costs no round trip, so a stream that had entries is asked
  // again.
  if (watch_.is_paced(states_.size()) ? !state.level_at && !page.may_be_late : state.active)
    enqueue(state);
  return continues;
}

void Follower::note_wrong_type(State& state, const Error& error) {
  state.active = false;
  if (std::exchange(state.wrong_type, error.what())) return;
  ++outages_;
  warn_of_outage(error);
}

void Follower::warn_of_outage(const Error& error) {
  log_.write(Level::warning, "outage", [&] { return std::string(error.what()) + "; retrying"; });
}

void Follower::note_counters(const Page& page) {
  if (is_too_short_to_linger(page)) {
    short_.insert(page.stream);
  } else {
    short_.erase(page.stream);
  }
  if (page.info.counted() || std::exchange(warned_of_counters_, true)) return;
  log_.write(Level::warning, "counters", [this] {
    return "Redis at " + name_ +
           " is older than version 7 and does not count entries: deleted entries cannot be "
           "noticed, and trimming may be reported as a gap when nothing was missed";
  });
}

void Follower::retry(const Error& error) {
  if (!client_.position) return;
  if (!outage_) {
    ++outages_;
    warn_of_outage(error);
  }
  outage_ = error.what();
  watch_.note_outage();
  for (auto& [stream, state] : states_) state.size.observe(error);
  enqueue_all();
  after(timer_, backoff_.next(), [this] { ask(); });
}

}  // namespace fanhub::stream
