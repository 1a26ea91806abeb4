#pragma once

#include <functional>
#include <optional>
#include <string>

#include "hub/hub.hpp"
#include "runtime/page_source.hpp"
#include "runtime/stream_finder.hpp"
#include "stream/live_reader.hpp"
#include "stream/page_reader.hpp"

namespace fanhub {

/// Reads a hub's pages from Redis, on one Connection for live entries, and once it is needed,
/// another for older ones. With a prefix, a StreamFinder has a third.
class RedisSource final : public PageSource {
 public:
  RedisSource(const Executor& executor, const redis::Address& address, Hub& hub, Log& log);

  void open(const Promise& promise, std::function<void()> on_open) override;
  void start(std::function<bool()> may_skim) override;
  void on_demand() override;
  void stop() override;
  [[nodiscard]] std::optional<std::string> problem() const override;
  [[nodiscard]] std::int64_t outages() const override { return live_.outages(); }

 private:
  /// `keys` are the streams that the live reader has been given.
  void probe(const std::vector<std::string>& keys);
  /// Uses only the pages' counters. `where` is as in `Scanner::begin`.
  void begin(std::span<const std::string> keys, std::span<const Page> pages,
             std::string_view where);
  void warm(const std::string& key);
  void finish_opening();
  std::optional<stream::PageReader::Job> next_job();

  Hub& hub_;
  Log& log_;
  stream::LiveReader live_;
  stream::PageReader pages_;
  std::optional<StreamFinder> finder_;

  /// Until `open` has ended.
  Promise opening_;
  std::function<void()> on_open_;
  int pages_warmed_ = 0;
};

}  // namespace fanhub
