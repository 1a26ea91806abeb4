#pragma once

#include <memory>
#include <optional>

#include "hub/hub.hpp"
#include "memory/memory_streams.hpp"
#include "os/asio.hpp"
#include "runtime/page_source.hpp"

namespace fanhub {

/// Reads a hub's pages from the streams of `memory://`. What was added before a task was posted to
/// the I/O thread has been distributed when that task runs.
class MemorySource final : public PageSource {
 public:
  MemorySource(const Executor& executor, std::shared_ptr<memory::MemoryStreams> streams, Hub& hub)
      : executor_(executor), streams_(std::move(streams)), hub_(hub) {}
  MemorySource(const MemorySource&) = delete;
  MemorySource& operator=(const MemorySource&) = delete;
  ~MemorySource() override { stop(); }

  void open(const Promise& promise, std::function<void()> on_open) override;
  void start(std::function<bool()> may_skim) override;
  void on_demand() override;
  void stop() override;
  [[nodiscard]] std::optional<std::string> problem() const override {
    return hub_.scanner().problem();
  }
  [[nodiscard]] std::int64_t outages() const override { return 0; }

 private:
  void read_live();
  void read_requested();

  Executor executor_;
  std::shared_ptr<memory::MemoryStreams> streams_;
  Hub& hub_;
  std::optional<memory::MemoryStreams::Watching> watcher_;
  bool started_ = false;
  bool turn_queued_ = false;
};

}  // namespace fanhub
