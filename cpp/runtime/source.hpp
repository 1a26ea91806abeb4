#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>

#include "base/outcome.hpp"
#include "hub/hub.hpp"
#include "runtime/bookmark.hpp"
#include "runtime/settings.hpp"
#include "stream/live_reader.hpp"
#include "stream/page_reader.hpp"

namespace fanhub {

/// Joins a hub to Redis, over three Connections: live, catching up, and writing.
/// The last two open only when they are needed.
class Source {
 public:
  /// `serving` is as for Bookmark.
  Source(const Executor& executor, const Settings& settings, const redis::Address& address,
         Hub& hub, Log& log, std::function<bool()> serving);

  /// Fixes the hub's place in each stream, and loads its bookmark and its retained records.
  void open(const Promise& promise);
  /// While `working` says that workers read the streams, and nobody else wants their entries, the
  /// live reader does not fetch them all a second time.
  void start(std::function<bool()> working);
  void stop_reading();
  /// Sends the last bookmark. Until `writer()` is idle, writes are still on their way.
  void finish();

  void wake_catch_up() { pages_.wake(); }
  void follow(std::shared_ptr<Mailbox> mailbox, Subscription& subscription);
  [[nodiscard]] Bookmark* bookmark() { return bookmark_ ? &*bookmark_ : nullptr; }
  [[nodiscard]] redis::Connection& writer() { return writer_; }
  [[nodiscard]] const stream::LiveReader& live() const { return live_; }

 private:
  void load(std::size_t stream, const Promise& promise);
  void warm(std::size_t stream, const Promise& promise);
  std::optional<stream::PageReader::Job> next_job();
  void set_aside(const PageRequest& request);

  Hub& hub_;
  stream::LiveReader live_;
  stream::PageReader pages_;
  redis::Connection writer_;
  std::optional<Bookmark> bookmark_;
  /// Streams in which nobody catches up until the live reader has had a page.
  std::set<std::size_t> set_aside_;
  bool started_ = false;
};

}  // namespace fanhub
