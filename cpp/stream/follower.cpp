#include "stream/follower.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace fanhub::stream {
namespace {

// A flush or a trim wakes no blocked read, so this is how soon one is noticed.
constexpr std::chrono::milliseconds block_time(1000);
constexpr std::chrono::milliseconds skim_pause(2);
constexpr std::chrono::milliseconds poll_pause(50);
// With more streams than this, the quiet ones are looked at only once per `block_time`.
constexpr std::size_t few_streams = 4;
// Behind a proxy, a late replica can take the place of a level one while the link lasts.
constexpr std::chrono::seconds wait_on_level_link(5);

// A larger entry is not asked for a second time.
constexpr std::size_t most_overlap_bytes = std::size_t{1} << 20;

}  // namespace

Follower::Follower(const Dependencies& dependencies, std::span<const std::size_t> own)
    : connection_(dependencies.executor, dependencies.address),
      name_(dependencies.address.name()),
      streams_(dependencies.streams),
      log_(dependencies.log),
      pages_(connection_, dependencies.streams),
      timer_(dependencies.executor) {
  for (const std::size_t stream : own) states_.push_back({.stream = stream});
}

Follower::State& Follower::state_of(std::size_t stream) {
  return *std::ranges::lower_bound(states_, stream, {}, &State::stream);
}

std::optional<std::string> Follower::outage() const {
  if (outage_) return outage_;
  for (const State& state : states_) {
    if (state.wrong_type) return state.wrong_type;
  }
  return std::nullopt;
}

void Follower::probe(std::function<void(std::span<const Page>)> on_pages,
                     std::function<void(const Error&)> on_error) {
  std::vector<PageQuery> queries;
  queries.reserve(states_.size());
  for (const State& state : states_) {
    queries.push_back({.stream = state.stream, .after = {}, .count = 1});
  }
  redis::Request request;
  pages_.ask(request.commands, queries);
  request.on_error = [this, on_pages, on_error](const Error& error) {
    if (const auto delay = is_temporary(error) ? retry_deadline_.after(error) : std::nullopt) {
      warn_of_outage(error);
      after(timer_, *delay, [this, on_pages, on_error] { probe(on_pages, on_error); });
    } else {
      on_error(error);
    }
  };
  request.on_replies = [this, queries, on_pages = std::move(on_pages),
                        on_error = std::move(on_error)](redis::ReplyReader replies) {
    const auto pages = pages_.read(replies, queries);
    if (pages.size() < queries.size()) {
      probe(on_pages, on_error);
      return;
    }
    for (const Page& page : pages) {
      state_of(page.stream).link = connection_.link_number();
      state_of(page.stream).passed = page.info.added;
      note_counters(page.info);
    }
    on_pages(pages);
  };
  connection_.send(std::move(request));
}

void Follower::start(Client client) {
  client_ = std::move(client);
  ask({});
}

void Follower::close() {
  client_ = {};
  timer_.cancel();
  connection_.close();
}

void Follower::ask(std::span<const Page> unrouted) {
  if (!client_.position) return;
  const auto now = Clock::now();
  const bool sweep = states_.size() <= few_streams || now >= next_sweep_ || outage_ || owed_;
  if (sweep) next_sweep_ = now + block_time;
  // A key that is no stream would fail the blocking read for the others, if there are any.
  const bool all_wrong_type =
      std::ranges::all_of(states_, [](auto& each) { return !!each.wrong_type; });
  std::vector<PageQuery> queries;
  std::vector<std::string_view> words;
  std::vector<std::string> places;
  for (const State& state : states_) {
    const auto page = std::ranges::lower_bound(unrouted, state.stream, {}, &Page::stream);
    const bool is_unrouted = page != unrouted.end() && page->stream == state.stream;
    const EntryId place = is_unrouted ? page->scanned_through() : client_.position(state.stream);
    if (sweep || state.active) {
      queries.push_back({.stream = state.stream,
                         .after = place,
                         .count = 0,
                         .overlap = place && place == state.newest});
    }
    if (state.wrong_type && !all_wrong_type) continue;
    words.emplace_back(streams_[state.stream]);
    places.push_back(place.text());
  }
  words.insert(words.end(), places.begin(), places.end());
  const auto active = static_cast<std::size_t>(std::ranges::count_if(states_, &State::active));
  const bool skims = client_.skims();
  for (PageQuery& query : queries) {
    query.count = skims ? 1 : state_of(query.stream).size.count(std::max<std::size_t>(1, active));
  }

  // Redis runs what follows the blocking read as soon as that returns, and answers all at once.
  // After an outage it is barely asked to block, so that recovery shows without delay.
  const std::string block = outage_ || owed_ ? "1" : std::to_string(block_time.count());
  redis::Request request;
  request.commands.add(
      std::array<std::string_view, 6>{"XREAD", "COUNT", "1", "BLOCK", block, "STREAMS"}, words);
  pages_.ask(request.commands, queries);
  request.blocks = block_time;
  request.on_replies = [this, queries = std::move(queries)](redis::ReplyReader replies) {
    receive(replies, queries);
  };
  request.on_error = [this](const Error& error) { retry(error); };
  connection_.send(std::move(request));
}

void Follower::receive(redis::ReplyReader replies, std::span<const PageQuery> queries) {
  redis::ReplyReader woken = replies;
  replies.skip();
  const std::span<Page> pages = pages_.read(
      replies, queries,
      [this](std::size_t stream, const Error& error) { note_wrong_type(state_of(stream), error); });
  // Before any page is counted as had, since this throws if the blocking read was refused.
  std::vector<std::size_t> woken_streams;
  const bool waited = read_woken(woken, woken_streams);
  for (Page& page : pages) note_page(page);
  owed_ =
      std::cmp_less(pages.size(), std::ranges::count_if(queries, [this](const PageQuery& query) {
                      return !state_of(query.stream).wrong_type;
                    }));
  for (const std::size_t stream : woken_streams) state_of(stream).active = true;
  backoff_.reset();
  if (std::exchange(outage_, std::nullopt)) {
    log_.write(Level::warning, "recovered",
               [this] { return "reading from Redis at " + name_ + " again"; });
  }

  // Redis builds the next reply while this one is routed.
  const bool at_end = std::ranges::all_of(pages, &Page::at_end);
  const bool pauses = at_end ? !waited : client_.skims();
  const bool early = !pauses && std::ranges::all_of(pages, client_.continues);
  if (early) ask(pages);
  for (const Page& page : pages) client_.on_page(page);
  if (pauses) {
    after(timer_, at_end ? poll_pause : skim_pause, [this] { ask({}); });
  } else if (!early) {
    ask({});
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

void Follower::note_page(Page& page) {
  State& state = state_of(page.stream);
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
  state.active = !page.entries.empty() || page.info.last < page.after;
  note_counters(page.info);
}

bool Follower::read_woken(redis::ReplyReader& replies, std::vector<std::size_t>& woken_streams) {
  if (const auto error = replies.error()) {
    // TRYAGAIN: the slot is moving, and only some of these streams have gone.
    if (!error->starts_with("WRONGTYPE") && !error->starts_with("TRYAGAIN")) {
      throw redis::refusal(*error);
    }
    next_sweep_ = {};
    return false;
  }
  for (std::size_t count = replies.array(); count > 0; --count) {
    replies.array();
    const auto state =
        std::ranges::find(states_, replies.text(),
                          [this](const State& each) -> auto& { return streams_[each.stream]; });
    if (state != states_.end()) woken_streams.push_back(state->stream);
    replies.skip();
  }
  return true;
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

void Follower::note_counters(const StreamInfo& info) {
  if (info.counted() || std::exchange(warned_of_counters_, true)) return;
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
  for (State& state : states_) state.size.observe(error);
  after(timer_, backoff_.next(), [this] { ask({}); });
}

}  // namespace fanhub::stream
