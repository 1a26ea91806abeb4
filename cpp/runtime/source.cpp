#include "runtime/source.hpp"

#include <utility>

#include "hub/continuity.hpp"
#include "stream/tail.hpp"

namespace fanhub {
namespace {

// How far back each stream is read for `retain`.
constexpr std::size_t warm_entries = 100'000;

auto failing(const Promise& promise) {
  return [promise](const Error& error) { promise->fail(error); };
}

}  // namespace

Source::Source(const Executor& executor, const Settings& settings, const redis::Address& address,
               Hub& hub, Log& log, std::function<bool()> serving)
    : hub_(hub),
      live_(executor, address, hub.settings().streams, log),
      pages_(executor, address, hub.settings().streams, log, [this] { return next_job(); }),
      writer_(executor, address) {
  if (settings.group) {
    bookmark_.emplace(executor, writer_, settings, hub, log, std::move(serving));
  }
}

void Source::open(const Promise& promise) {
  const auto on_pages = [this, promise](std::span<const Page> pages) {
    for (const Page& page : pages) hub_.scanner().begin(page.stream, page.info);
    load(0, promise);
  };
  live_.probe(on_pages, failing(promise));
}

void Source::load(std::size_t stream, const Promise& promise) {
  if (!bookmark_ || stream == hub_.settings().streams.size()) {
    warm(0, promise);
  } else {
    bookmark_->load(stream, [=, this] { load(stream + 1, promise); }, failing(promise));
  }
}

void Source::warm(std::size_t stream, const Promise& promise) {
  const HubSettings& settings = hub_.settings();
  if (!settings.retain || stream == settings.streams.size()) {
    promise->succeed();
    return;
  }
  stream::read_tail(writer_,
                    {.key = settings.streams[stream],
                     .from = hub_.live_id(stream),
                     .limit = warm_entries,
                     .on_entries = [=, this](auto entries) { return hub_.warm(stream, entries); },
                     .on_done = [=, this] { warm(stream + 1, promise); },
                     .on_error = failing(promise)});
}

void Source::start(std::function<bool()> working) {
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
                       if (set_aside_.erase(page.stream) > 0) pages_.wake();
                     }
                   },
               .skims = skims});
  if (bookmark_) bookmark_->start();
}

void Source::stop_reading() {
  live_.close();
  pages_.close();
  if (bookmark_) bookmark_->stop();
}

void Source::finish() {
  if (!started_) {
    writer_.close();
  } else if (bookmark_) {
    bookmark_->save();
  }
}

void Source::follow(std::shared_ptr<Mailbox> mailbox, Subscription& subscription) {
  if (bookmark_) bookmark_->follow(std::move(mailbox), subscription);
}

std::optional<stream::PageReader::Job> Source::next_job() {
  const std::optional<PageRequest> request = hub_.scanner().next_request();
  if (!request) return std::nullopt;
  return stream::PageReader::Job{
      .stream = request->stream,
      .after = request->from.mark.id,
      .on_page = [this, asked = *request](
                     const Page& page) { hub_.scanner().read_requested(asked, page); },
      .on_failure = [this, asked = *request] { set_aside(asked); }};
}

// A stream that cannot be read would keep its turn for ever, and hold up the others. It is treated
// like one that seems to have gone, for which the scanner awaits the live reader's word.
void Source::set_aside(const PageRequest& request) {
  Page nothing;
  nothing.stream = request.stream;
  if (!contradicts(nothing.info, request.live)) return;
  hub_.scanner().read_requested(request, nothing);
  set_aside_.insert(request.stream);
}

}  // namespace fanhub
