#include "runtime/redis_source.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace fanhub {
namespace {

// The start waits for so much of the retained records. That shows whether Redis allows such reads,
// and is all of a small stream.
constexpr int pages_at_start = 3;

}  // namespace

RedisSource::RedisSource(const Executor& executor, const redis::Address& address, Hub& hub,
                         Log& log)
    : hub_(hub),
      live_(executor, address, hub.settings().streams, log),
      pages_(executor, address, hub.settings().streams, log, [this] { return next_job(); }) {}

void RedisSource::open(const Promise& promise, std::function<void()> on_open) {
  opening_ = promise;
  on_open_ = std::move(on_open);
  const auto on_pages = [this](std::span<const Page> probed) {
    const std::vector pages(probed.begin(), probed.end());
    if (std::ranges::all_of(pages, [](const Page& page) { return page.info.exists; })) {
      begin(pages, {});
    } else {
      live_.describe_database([this, pages](const std::string& where) {
        if (opening_) begin(pages, where);
      });
    }
  };
  live_.probe(on_pages, [promise](const Error& error) { promise->fail(error); });
}

void RedisSource::begin(std::span<const Page> pages, std::string_view where) {
  for (const Page& page : pages) {
    hub_.scanner().begin(page.stream, page.info, where);
    if (hub_.settings().retain && page.info.last) warm(page.stream);
  }
  if (!hub_.snapshots().warming()) finish_opening();
}

void RedisSource::warm(std::size_t stream) {
  const auto on_entries = [this, stream](std::span<const Entry> entries) {
    if (++pages_warmed_ == pages_at_start) finish_opening();
    return hub_.snapshots().warm(stream, entries);
  };
  const auto on_done = [this] {
    hub_.snapshots().end_warming();
    if (!hub_.snapshots().warming()) finish_opening();
  };
  const auto on_failure = [this](const Error& error) {
    if (error.fault() == Fault::connection || stream::is_temporary(error)) {
      finish_opening();
    } else if (opening_) {
      opening_->fail(error);
      stop();
    }
  };
  hub_.snapshots().begin_warming();
  pages_.add({.scan = {hub_.settings().streams[stream], hub_.live_id(stream),
                       std::numeric_limits<std::size_t>::max()},
              .on_entries = on_entries,
              .on_done = on_done,
              .on_failure = on_failure});
}

void RedisSource::finish_opening() {
  if (std::exchange(opening_, nullptr)) std::exchange(on_open_, nullptr)();
}

void RedisSource::start(std::function<bool()> may_skim) {
  const auto on_page = [this, may_skim](const Page& page) {
    if (may_skim()) {
      hub_.scanner().skim(page);
    } else {
      hub_.scanner().read_live(page);
    }
  };
  live_.start({.position = [this](std::size_t stream) { return hub_.live_id(stream); },
               .continues = [this](const Page& page) { return hub_.scanner().continues(page); },
               .on_page = on_page,
               .skims = std::move(may_skim)});
}

void RedisSource::stop() {
  opening_ = nullptr;
  on_open_ = nullptr;
  live_.close();
  pages_.close();
}

std::optional<std::string> RedisSource::problem() const {
  if (auto outage = live_.outage()) return outage;
  if (const auto why = pages_.problem()) return "cannot load the retained records: " + *why;
  return hub_.scanner().problem();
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
      .on_failure =
          [this, stream = request->stream](const Error& error) {
            hub_.scanner().pause_catch_up(stream, error.what());
          }};
}

}  // namespace fanhub
