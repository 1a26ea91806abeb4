#include "stream/live_reader.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace fanhub::stream {
namespace {

// A flush or a trim wakes no blocked read, so this is how soon one is noticed.
constexpr std::chrono::milliseconds block_time(1000);
constexpr std::chrono::milliseconds skim_pause(2);
// With more streams than this, the quiet ones are looked at only once per `block_time`.
constexpr std::size_t few_streams = 4;

}  // namespace

LiveReader::LiveReader(const Executor& executor, const redis::Address& address,
                       std::span<const std::string> streams, Log& log)
    : connection_(executor, address),
      name_(address.name()),
      streams_(streams),
      log_(log),
      pages_(streams),
      states_(streams.size()),
      timer_(executor) {}

void LiveReader::probe(std::function<void(std::span<const Page>)> on_pages,
                       std::function<void(const Error&)> on_error) {
  std::vector<Want> wants;
  wants.reserve(streams_.size());
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    wants.push_back({.stream = i, .after = {}, .count = 1});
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
      states_[page.stream].link = connection_.link_number();
      note_counters(page.info);
    }
    on_pages(pages);
  };
  connection_.send(std::move(request));
}

void LiveReader::start(Client client) {
  client_ = std::move(client);
  ask({});
}

void LiveReader::close() {
  client_ = {};
  timer_.cancel();
  connection_.close();
}

void LiveReader::ask(std::span<const Page> unrouted) {
  if (!client_.position) return;
  std::vector<EntryId> places(streams_.size());
  for (std::size_t i = 0; i < places.size(); ++i) places[i] = client_.position(i);
  for (const Page& page : unrouted) places[page.stream] = page.reach();

  const auto now = Clock::now();
  const bool sweep = streams_.size() <= few_streams || now >= next_sweep_ || outage_;
  if (sweep) next_sweep_ = now + block_time;
  std::vector<Want> wants;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (sweep || states_[i].active) wants.push_back({.stream = i, .after = places[i], .count = 0});
  }
  const auto active = static_cast<std::size_t>(std::ranges::count_if(states_, &State::active));
  const bool skims = client_.skims();
  for (Want& want : wants) {
    want.count = skims ? 1 : states_[want.stream].size.count(std::max<std::size_t>(1, active));
  }

  // Redis runs what follows the blocking read as soon as that returns, and answers all at once.
  // After an outage it is barely asked to block, so that recovery shows without delay.
  std::vector<std::string> words(streams_.begin(), streams_.end());
  for (const EntryId place : places) words.push_back(place.text());
  const std::string block = outage_ ? "1" : std::to_string(block_time.count());
  redis::Request request;
  request.commands.add(
      std::array<std::string_view, 6>{"XREAD", "COUNT", "1", "BLOCK", block, "STREAMS"},
      std::vector<std::string_view>(words.begin(), words.end()));
  pages_.ask(request.commands, wants);
  request.blocks = block_time;
  request.on_replies = [this, wants = std::move(wants)](redis::Walker replies) {
    receive(replies, wants);
  };
  request.on_error = [this](const Error& error) { retry(error); };
  connection_.send(std::move(request));
}

void LiveReader::receive(redis::Walker replies, std::span<const Want> wants) {
  redis::Walker woken = replies;
  replies.skip();
  const std::span<Page> pages = pages_.read(replies, wants);
  for (Page& page : pages) {
    State& state = states_[page.stream];
    page.same_link =
        std::exchange(state.link, connection_.link_number()) == connection_.link_number();
    state.active = !page.entries.empty();
    state.size.observe(page.entries, page.at_end);
    note_counters(page.info);
  }
  note_woken(woken);
  backoff_.reset();
  if (std::exchange(outage_, std::nullopt)) {
    log_.write(Level::warning, "recovered",
               [this] { return "reading from Redis at " + name_ + " again"; });
  }

  // Redis builds the next reply while this one is routed.
  const bool skips = client_.skims() && !std::ranges::all_of(pages, &Page::at_end);
  const bool early = !skips && std::ranges::all_of(pages, client_.continues);
  if (early) ask(pages);
  for (const Page& page : pages) client_.on_page(page);
  if (skips) {
    after(timer_, skim_pause, [this] { ask({}); });
  } else if (!early) {
    ask({});
  }
}

void LiveReader::note_woken(redis::Walker& replies) {
  for (std::size_t count = replies.array(); count > 0; --count) {
    replies.array();
    const auto key = std::ranges::find(streams_, replies.text());
    if (key != streams_.end())
      states_[static_cast<std::size_t>(key - streams_.begin())].active = true;
    replies.skip();
  }
}

void LiveReader::note_counters(const StreamInfo& info) {
  if (info.counted() || std::exchange(warned_of_counters_, true)) return;
  log_.write(Level::warning, "counters", [this] {
    return "Redis at " + name_ +
           " is older than version 7 and does not count entries: deleted entries cannot be "
           "noticed, and trimming may be reported as a gap when nothing was missed";
  });
}

void LiveReader::retry(const Error& error) {
  if (!client_.position) return;
  if (!outage_) {
    ++outages_;
    log_.write(Level::warning, "outage", [&] { return std::string(error.what()) + "; retrying"; });
  }
  outage_ = error.what();
  after(timer_, backoff_.next(), [this] { ask({}); });
}

}  // namespace fanhub::stream
