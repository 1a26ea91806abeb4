#include "runtime/redis_source.hpp"

#include <algorithm>
#include <limits>
#include <map>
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
      log_(log),
      live_(executor, address, hub.settings().streams, hub.settings().linger, log),
      pages_(executor, address, log, [this] { return next_job(); }) {
  if (const auto& prefix = hub.settings().streams.prefix)
    finder_.emplace(executor, address, *prefix, hub, log);
}

void RedisSource::open(const Promise& promise, std::function<void()> on_open) {
  opening_ = promise;
  on_open_ = std::move(on_open);
  if (!finder_) {
    probe(hub_.settings().streams.listed);
    return;
  }
  const auto on_keys = [this](const std::set<std::string>& keys) {
    for (const std::string& key : keys) live_.add(key);
    probe({keys.begin(), keys.end()});
  };
  finder_->find(on_keys, failure_of(promise));
}

void RedisSource::probe(const std::vector<std::string>& keys) {
  const auto on_pages = [this, keys](std::span<const Page> probed) {
    const std::vector pages(probed.begin(), probed.end());
    const auto exists = [](const Page& page) { return page.info.exists; };
    if (finder_ ? !pages.empty() : std::ranges::all_of(pages, exists)) {
      begin(keys, pages, {});
    } else {
      live_.describe_database([this, keys, pages](const std::string& where) {
        if (opening_) begin(keys, pages, where);
      });
    }
  };
  if (opening_) live_.probe(on_pages, failure_of(opening_));
}

void RedisSource::begin(std::span<const std::string> keys, std::span<const Page> pages,
                        std::string_view where) {
  std::map<StreamTag, std::string> keys_by_tag;
  for (const std::string& key : keys) keys_by_tag.emplace(tag_of(key), key);
  for (const Page& page : pages) {
    if (finder_ && !page.info.exists) continue;
    const std::string& key = keys_by_tag.at(page.stream);
    hub_.scanner().begin(key, page.info, where);
    if (hub_.settings().retain && page.info.last) warm(key);
  }
  if (const auto& prefix = hub_.settings().streams.prefix; prefix && pages.empty()) {
    log_.write(Level::warning, "absent",
               [&] { return describe_no_stream(*prefix, where) + "; waiting for one"; });
  }
  if (!hub_.snapshots().warming()) finish_opening();
}

void RedisSource::warm(const std::string& key) {
  const auto on_entries = [this, key](std::span<const Entry> entries) {
    if (++pages_warmed_ == pages_at_start) finish_opening();
    return hub_.snapshots().warm(key, entries);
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
  pages_.add({.scan = {key, hub_.live_id(tag_of(key)), std::numeric_limits<std::size_t>::max()},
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
    if (finder_ && !page.info.exists) finder_->note_ended(page.stream);
  };
  const auto position = [this](StreamTag stream) {
    const LiveState* const live = hub_.streams().find(stream);
    return live == nullptr ? std::nullopt : std::optional(live->cursor.mark.id);
  };
  if (finder_) finder_->start([this](const std::string& key) { live_.add(key); });
  live_.start({.position = position,
               .continues = [this](const Page& page) { return hub_.scanner().continues(page); },
               .on_page = on_page,
               .skims = std::move(may_skim)});
}

void RedisSource::on_demand() {
  pages_.wake();
  if (finder_) finder_->on_demand();
}

void RedisSource::stop() {
  if (finder_) finder_->stop();
  opening_ = nullptr;
  on_open_ = nullptr;
  live_.close();
  pages_.close();
}

std::optional<std::string> RedisSource::problem() const {
  if (auto outage = live_.outage()) return outage;
  if (finder_ && finder_->problem()) return finder_->problem();
  if (const auto why = pages_.problem()) return "cannot load the retained records: " + *why;
  return hub_.scanner().problem();
}

std::optional<stream::PageReader::Job> RedisSource::next_job() {
  const std::optional<PageRequest> request = hub_.scanner().next_request();
  if (!request) return std::nullopt;
  return stream::PageReader::Job{
      .stream = request->stream,
      .key = request->key,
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
