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

/// Reads the reply to an XREAD of one entry, and returns whether that is any other than `id`.
bool lacks(redis::Walker& replies, EntryId id) {
  if (replies.error()) return false;
  std::vector<Entry> entries;
  if (replies.array() > 0) {
    replies.array();
    replies.skip();
    read_entries(replies, entries);
  }
  return !entries.empty() && entries.front().id() != id;
}

/// The server lacks the entry that the page follows. Unless that was removed, the server never had
/// it and has gone another way, which its counters hide if it has taken as many entries instead.
/// The page is then cut back to what the server has before that entry, which shows the reset.
void show_fork(Page& page) {
  StreamInfo& info = page.info;
  if (!info.counted() || info.length == 0 || info.first > page.after || info.deleted >= page.after)
    return;
  info.last = page.after.previous();
  page.entries = {};
  page.at_end = true;
}

}  // namespace

Follower::Follower(const Surroundings& around, std::span<const std::size_t> own)
    : connection_(around.executor, around.address),
      name_(around.address.name()),
      streams_(around.streams),
      log_(around.log),
      pages_(around.streams),
      timer_(around.executor) {
  for (const std::size_t stream : own) states_.push_back({.stream = stream});
}

Follower::State& Follower::state_of(std::size_t stream) {
  return *std::ranges::lower_bound(states_, stream, {}, &State::stream);
}

std::optional<std::string> Follower::outage() const {
  if (outage_) return outage_;
  for (const State& state : states_) {
    if (state.misfit) return state.misfit;
  }
  return std::nullopt;
}

void Follower::probe(std::function<void(std::span<const Page>)> on_pages,
                     std::function<void(const Error&)> on_error) {
  std::vector<Want> wants;
  wants.reserve(states_.size());
  for (const State& state : states_) {
    wants.push_back({.stream = state.stream, .after = {}, .count = 1});
  }
  redis::Request request;
  pages_.ask(request.commands, wants);
  request.on_error = on_error;
  request.on_replies = [this, wants, on_pages = std::move(on_pages),
                        on_error = std::move(on_error)](redis::Walker replies) {
    const auto pages = pages_.read(replies, wants);
    if (pages.size() < wants.size()) {
      probe(on_pages, on_error);
      return;
    }
    for (const Page& page : pages) {
      state_of(page.stream).link = connection_.link_number();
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
  const bool sweep = states_.size() <= few_streams || now >= next_sweep_ || outage_;
  if (sweep) next_sweep_ = now + block_time;
  // A key that is no stream would fail the blocking read for the others, if there are any.
  const bool all_misfits = std::ranges::all_of(states_, [](auto& each) { return !!each.misfit; });
  std::vector<Want> wants;
  std::vector<std::string_view> words;
  std::vector<std::string> places;
  for (const State& state : states_) {
    const auto page = std::ranges::lower_bound(unrouted, state.stream, {}, &Page::stream);
    const bool is_unrouted = page != unrouted.end() && page->stream == state.stream;
    const EntryId place = is_unrouted ? page->reach() : client_.position(state.stream);
    if (sweep || state.active)
      wants.push_back({.stream = state.stream, .after = place, .count = 0});
    if (state.misfit && !all_misfits) continue;
    words.emplace_back(streams_[state.stream]);
    places.push_back(place.text());
  }
  words.insert(words.end(), places.begin(), places.end());
  const auto active = static_cast<std::size_t>(std::ranges::count_if(states_, &State::active));
  const bool skims = client_.skims();
  for (Want& want : wants) {
    want.count = skims ? 1 : state_of(want.stream).size.count(std::max<std::size_t>(1, active));
  }

  // Redis runs what follows the blocking read as soon as that returns, and answers all at once.
  // After an outage it is barely asked to block, so that recovery shows without delay.
  const std::string block = outage_ ? "1" : std::to_string(block_time.count());
  redis::Request request;
  request.commands.add(
      std::array<std::string_view, 6>{"XREAD", "COUNT", "1", "BLOCK", block, "STREAMS"}, words);
  for (const Want& want : wants) {
    if (!needs_proof(want)) continue;
    request.commands.add(
        {"XREAD", "COUNT", "1", "STREAMS", streams_[want.stream], want.after.previous().text()});
  }
  pages_.ask(request.commands, wants);
  request.blocks = block_time;
  request.on_replies = [this, wants = std::move(wants)](redis::Walker replies) {
    receive(replies, wants);
  };
  request.on_error = [this](const Error& error) { retry(error); };
  connection_.send(std::move(request));
}

bool Follower::needs_proof(const Want& want) {
  const State& state = state_of(want.stream);
  return state.doubted && want.after && want.after == state.newest;
}

void Follower::receive(redis::Walker replies, std::span<const Want> wants) {
  redis::Walker woken = replies;
  replies.skip();
  std::vector<std::size_t> unproven;
  for (const Want& want : wants) {
    if (needs_proof(want) && lacks(replies, want.after)) unproven.push_back(want.stream);
  }
  const std::span<Page> pages = pages_.read(
      replies, wants,
      [this](std::size_t stream, const Error& error) { note_misfit(state_of(stream), error); });
  // Before any page is counted as had, since this throws if the blocking read was refused.
  std::vector<std::size_t> stirred;
  const bool waited = read_woken(woken, stirred);
  for (Page& page : pages) {
    State& state = state_of(page.stream);
    if (std::ranges::binary_search(unproven, page.stream)) show_fork(page);
    state.doubted = false;
    if (!page.entries.empty()) state.newest = page.entries.back().id();
    page.same_link = state.link == connection_.link_number();
    if (page.at_end) state.link = connection_.link_number();
    state.misfit.reset();
    state.active = !page.entries.empty();
    state.size.observe(page.entries, page.at_end);
    note_counters(page.info);
  }
  for (const std::size_t stream : stirred) state_of(stream).active = true;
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

bool Follower::read_woken(redis::Walker& replies, std::vector<std::size_t>& stirred) {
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
    if (state != states_.end()) stirred.push_back(state->stream);
    replies.skip();
  }
  return true;
}

void Follower::note_misfit(State& state, const Error& error) {
  state.active = false;
  if (std::exchange(state.misfit, error.what())) return;
  ++outages_;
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
    log_.write(Level::warning, "outage", [&] { return std::string(error.what()) + "; retrying"; });
  }
  outage_ = error.what();
  for (State& state : states_) state.doubted = true;
  after(timer_, backoff_.next(), [this] { ask({}); });
}

}  // namespace fanhub::stream
