#include "runtime/memory_source.hpp"

#include <limits>
#include <utility>

#include "sync/turns.hpp"

namespace fanhub {
namespace {

constexpr std::size_t entries_in_page = 10'000;

}  // namespace

void MemorySource::open(const Promise& /*promise*/, std::function<void()> on_open) {
  watcher_ = streams_->watch([this] { asio::post(executor_, [this] { read_live(); }); });
  const StreamKeys& keys = hub_.settings().streams;
  for (const std::string& key : keys.prefix ? streams_->keys(*keys.prefix) : keys.listed) {
    // A stream is missing until its first publish, which is no cause for a warning.
    StreamInfo info = streams_->read(key, {}, 1).page.info;
    info.exists = true;
    hub_.scanner().begin(key, info);
    if (!hub_.settings().retain) continue;
    streams_->scan_backwards(key, info.last, std::numeric_limits<std::size_t>::max(),
                             [&](std::span<const Entry> entries, const StreamInfo& /*info*/) {
                               return hub_.snapshots().warm(key, entries);
                             });
  }
  on_open();
}

void MemorySource::start(std::function<bool()> /*may_skim*/) {
  started_ = true;
  read_live();
}

void MemorySource::stop() {
  if (const auto watcher = std::exchange(watcher_, std::nullopt)) streams_->unwatch(*watcher);
}

void MemorySource::read_live() {
  if (!started_ || !watcher_) return;
  const auto watcher = *watcher_;
  for (const std::string& key : streams_->take_changed(watcher)) {
    const StreamTag stream = tag_of(key);
    const auto& prefix = hub_.settings().streams.prefix;
    if (hub_.streams().find(stream) == nullptr &&
        !(prefix && key.starts_with(*prefix) && hub_.scanner().add(key))) {
      continue;
    }
    for (bool at_end = false; !at_end;) {
      const memory::OwnedPage owned = streams_->read(key, hub_.live_id(stream), entries_in_page);
      hub_.scanner().read_live(owned.page);
      at_end = owned.page.at_end;
    }
  }
  streams_->note_read(watcher);
}

void MemorySource::on_demand() {
  if (!std::exchange(turn_queued_, true)) in_turn(executor_, [this] { read_requested(); });
}

void MemorySource::read_requested() {
  turn_queued_ = false;
  if (!watcher_) return;
  Scanner& scanner = hub_.scanner();
  if (scanner.wants_search()) {
    scanner.begin_search();
    read_live();
    scanner.end_search();
  }
  const std::optional<PageRequest> request = scanner.next_request();
  if (!request) return;
  scanner.read_requested(*request,
                         streams_->read(request->key, request->from.mark.id, entries_in_page).page);
  on_demand();
}

}  // namespace fanhub
