#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bookmark/bookmark.hpp"
#include "hub/hub.hpp"
#include "runtime/settings.hpp"
#include "stream/live_reader.hpp"
#include "stream/page_reader.hpp"
#include "sync/future.hpp"

namespace fanhub {

/// Joins a hub to Redis, over three Connections: live, catching up, and writing.
/// The last two open only when they are needed.
class RedisSource {
 public:
  /// `serving` is as for Bookmark.
  RedisSource(const Executor& executor, const Settings& settings, const redis::Address& address,
              Hub& hub, Log& log, std::function<bool()> serving);

  /// Fixes the hub's place in each stream, loads its bookmark, and begins to load the records
  /// that it retains.
  void open(const Promise& promise);
  /// While `working` says that workers read the streams, and nobody else wants their entries, the
  /// live reader does not fetch them all a second time.
  void start(std::function<bool()> working);
  void stop_reading();
  /// Sends the last bookmark. Until `writer()` is idle, writes are still on their way.
  void finish();

  /// Why the hub cannot read what it should, if it cannot.
  [[nodiscard]] std::optional<std::string> problem();
  void wake_catch_up() { pages_.wake(); }
  void follow(std::shared_ptr<Mailbox> mailbox, SubscriptionSpec& spec);
  [[nodiscard]] Bookmark* bookmark() { return bookmark_ ? &*bookmark_ : nullptr; }
  [[nodiscard]] redis::Connection& writer() { return writer_; }
  [[nodiscard]] const stream::LiveReader& live() const { return live_; }

 private:
  /// Streams that are being read backwards, each with its number.
  using Tails = std::vector<std::pair<std::size_t, stream::Tail>>;

  void load(std::size_t stream, const Promise& promise);
  void warm(const Promise& promise);
  void warm(Tails tails, int pages, const Promise& promise);
  void warm_in_background(std::size_t stream, stream::Tail tail);
  std::optional<stream::PageReader::Job> next_job();

  Hub& hub_;
  stream::LiveReader live_;
  stream::PageReader pages_;
  redis::Connection writer_;
  std::optional<Bookmark> bookmark_;
  bool started_ = false;
};

}  // namespace fanhub
