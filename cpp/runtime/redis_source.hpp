#pragma once

#include <functional>
#include <optional>
#include <string>

#include "hub/hub.hpp"
#include "runtime/page_source.hpp"
#include "stream/live_reader.hpp"
#include "stream/page_reader.hpp"

namespace fanhub {

/// Reads a hub's pages from Redis, on one Connection for live entries, and once it is needed,
/// another for older ones.
class RedisSource final : public PageSource {
 public:
  RedisSource(const Executor& executor, const redis::Address& address, Hub& hub, Log& log);

  void open(const Promise& promise, std::function<void()> on_open) override;
  void start(std::function<bool()> may_skim) override;
  void on_demand() override { pages_.wake(); }
  void stop() override;
  [[nodiscard]] std::optional<std::string> problem() const override;
  [[nodiscard]] std::int64_t outages() const override { return live_.outages(); }

 private:
  /// Uses only the pages' counters. `where` is as in `Scanner::begin`.
  void begin(std::span<const Page> pages, std::string_view where);
  void warm(std::size_t stream);
  void finish_opening();
  std::optional<stream::PageReader::Job> next_job();

  Hub& hub_;
  stream::LiveReader live_;
  stream::PageReader pages_;

  /// Until `open` has ended.
  Promise opening_;
  std::function<void()> on_open_;
  int pages_warmed_ = 0;
};

}  // namespace fanhub
