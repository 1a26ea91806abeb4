#include "runtime/redis_source.hpp"

#include <limits>
#include <utility>

namespace fanhub {
namespace {

// The start waits for so much of the retained records. That shows whether Redis allows such reads,
// and is all of a small stream.
constexpr int pages_at_start = 3;
constexpr std::size_t entries_per_page_at_start = 1000;

auto failing(const Promise& promise) {
  return [promise](const Error& error) { promise->fail(error); };
}

}  // namespace

RedisSource::RedisSource(const Executor& executor, const Settings& settings,
                         const redis::Address& address, Hub& hub, Log& log,
                         std::function<bool()> serving)
    : hub_(hub),
      live_(executor, address, hub.settings().streams, log),
      pages_(executor, address, hub.settings().streams, log, [this] { return next_job(); }),
      writer_(executor, address) {
  if (settings.group) {
    bookmark_.emplace(executor, writer_, BookmarkSettings{*settings.group, settings.abandon_after},
                      hub, log, std::move(serving));
  }
}

void RedisSource::open(const Promise& promise) {
  const auto on_pages = [this, promise](std::span<const Page> pages) {
    for (const Page& page : pages) hub_.scanner().begin(page.stream, page.info);
    load(0, promise);
  };
  live_.probe(on_pages, failing(promise));
}

void RedisSource::load(std::size_t stream, const Promise& promise) {
  if (!bookmark_ || stream == hub_.settings().streams.size()) {
    warm(promise);
  } else {
    bookmark_->load(stream, [=, this] { load(stream + 1, promise); }, failing(promise));
  }
}

void RedisSource::warm(const Promise& promise) {
  const HubSettings& settings = hub_.settings();
  Tails tails;
  for (std::size_t i = 0; settings.retain && i < settings.streams.size(); ++i) {
    tails.emplace_back(i, stream::Tail(settings.streams[i], hub_.live_id(i),
                                       std::numeric_limits<std::size_t>::max()));
  }
  warm(std::move(tails), pages_at_start, promise);
}

void RedisSource::warm(Tails tails, int pages, const Promise& promise) {
  std::erase_if(tails, [](const auto& each) { return each.second.done(); });
  if (tails.empty() || pages == 0) {
    for (auto& [stream, tail] : tails) warm_in_background(stream, std::move(tail));
    promise->succeed();
    return;
  }
  redis::Request request;
  tails.front().second.ask(request.commands, entries_per_page_at_start);
  request.on_error = [this, tails, promise](const Error& error) mutable {
    if (error.fault() != Fault::connection && !stream::is_temporary(error)) {
      promise->fail(error);
      return;
    }
    tails.front().second.fail(error);
    warm(std::move(tails), 0, promise);
  };
  request.on_replies = [=, this, tails = std::move(tails)](redis::ReplyReader replies) mutable {
    auto& [stream, tail] = tails.front();
    if (!hub_.snapshots().warm(stream, tail.read(replies, /*unhurried=*/true))) tails.clear();
    warm(std::move(tails), pages - 1, promise);
  };
  writer_.send(std::move(request));
}

void RedisSource::warm_in_background(std::size_t stream, stream::Tail tail) {
  Snapshots& snapshots = hub_.snapshots();
  snapshots.begin_warming();
  pages_.add({.tail = std::move(tail),
              .on_entries = [&, stream](auto entries) { return snapshots.warm(stream, entries); },
              .on_done = [&] { snapshots.end_warming(); }});
}

std::optional<std::string> RedisSource::problem() {
  if (auto outage = live_.outage()) return outage;
  if (const auto why = pages_.problem()) return "cannot load the retained records: " + *why;
  return hub_.scanner().problem();
}

void RedisSource::start(std::function<bool()> working) {
  started_ = true;
  const auto skims = [this, working = std::move(working)] {
    return !hub_.has_subscribers() && !hub_.settings().retain && working();
  };
  live_.start({.position = [this](std::size_t stream) { return hub_.live_id(stream); },
               .continues = [this](const Page& page) { return hub_.scanner().continues(page); },
               .on_page =
                   [this, skims](const Page& page) {
                     if (skims()) {
                       hub_.scanner().skim(page);
                     } else {
                       hub_.scanner().read_live(page);
                     }
                   },
               .skims = skims});
  if (bookmark_) bookmark_->start();
}

void RedisSource::stop_reading() {
  live_.close();
  pages_.close();
  if (bookmark_) bookmark_->stop();
}

void RedisSource::finish() {
  if (!started_) {
    writer_.close();
  } else if (bookmark_) {
    bookmark_->save();
  }
}

void RedisSource::follow(std::shared_ptr<Mailbox> mailbox, SubscriptionSpec& spec) {
  if (bookmark_) bookmark_->follow(std::move(mailbox), spec);
}

std::optional<stream::PageReader::Job> RedisSource::next_job() {
  const std::optional<PageRequest> request = hub_.scanner().next_request();
  if (!request) return std::nullopt;
  return stream::PageReader::Job{
      .stream = request->stream,
      .after = request->from.mark.id,
      .passed = request->from.mark.count,
      .on_page = [this, asked = *request](
                     const Page& page) { hub_.scanner().read_requested(asked, page); },
      .on_failure = [this, stream = request->stream](
                        const Error& error) { hub_.scanner().stall(stream, error.what()); }};
}

}  // namespace fanhub
