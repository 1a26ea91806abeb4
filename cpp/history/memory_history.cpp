#include <algorithm>
#include <utility>

#include "history/history_session.hpp"

namespace fanhub {
namespace {

class MemoryHistory final : public HistorySource {
 public:
  explicit MemoryHistory(HistorySession& session)
      : session_(session), streams_(*session.settings.memory) {}

  void read(const Want& want, std::function<void(const Page&)> on_page) override {
    asio::post(session_.executor(), [this, want, on_page = std::move(on_page), run = runs_] {
      constexpr std::size_t most_entries = 10'000;
      const std::size_t count = std::max(few_streams, most_entries / want.streams);
      if (run == runs_ && !session_.ended())
        on_page(streams_.read(want.key, want.after, count).page);
    });
  }

  StreamInfo read_backwards(const std::string& key, EntryId from, std::size_t limit,
                            const Visit& visit) override {
    std::optional<StreamInfo> first;
    std::size_t read = 0;
    streams_.scan_backwards(key, from, limit, [&](auto entries, const StreamInfo& info) {
      session_.throw_if_cancelled();
      first = first.value_or(info);
      read += entries.size();
      const auto whole = std::clamp<std::size_t>(first->length, 1, std::max<std::size_t>(limit, 1));
      return visit(entries, *first, static_cast<double>(read) / static_cast<double>(whole));
    });
    return first.value_or(StreamInfo{});
  }

  stream::KeyList find(const std::string& prefix) override {
    const std::vector<std::string> keys = streams_.keys(prefix);
    return {.keys = {keys.begin(), keys.end()}, .complete = true};
  }
  stream::KeyList list(const stream::ScanOptions& options) override { return find(options.start); }
  std::string describe() override { return "in memory://"; }
  void abandon() override { ++runs_; }

 private:
  HistorySession& session_;
  const memory::MemoryStreams& streams_;
  std::uint64_t runs_ = 0;
};

}  // namespace

std::unique_ptr<HistorySource> make_memory_history(HistorySession& session) {
  return std::make_unique<MemoryHistory>(session);
}

}  // namespace fanhub
