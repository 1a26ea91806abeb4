#include <array>
#include <map>
#include <utility>

#include "history/history_session.hpp"
#include "stream/backward_scan.hpp"
#include "stream/page_size.hpp"
#include "stream/pages.hpp"
#include "stream/prefix_search.hpp"
#include "stream/retry_deadline.hpp"

namespace fanhub {
namespace {

class RedisHistory final : public HistorySource {
 public:
  RedisHistory(HistorySession& session, const redis::Address& address)
      : session_(session),
        database_(address.database),
        connection_(session.executor(), address),
        timer_(session.executor()) {}

  void read(const Want& want, std::function<void(const Page&)> on_page) override {
    const auto [at, is_new] = readers_.try_emplace(want.key, connection_);
    Reader& reader = at->second;
    // Many streams have more room than a few do, and begin by showing how large their entries are.
    const bool many = want.streams > few_streams;
    const std::size_t shares =
        many ? std::max(few_streams, want.streams / few_streams) : want.streams;
    const std::array queries{
        stream::PageQuery{.stream = tag_of(want.key),
                          .key = want.key,
                          .after = want.after,
                          .count = many && is_new ? 1 : reader.size.count(shares)}};
    redis::Request request;
    reader.pages.ask(request.commands, queries);
    request.on_replies = [=, this, &reader](redis::ReplyReader replies) {
      if (session_.ended()) return;
      bool is_other_type = false;
      const auto pages =
          reader.pages.read(replies, queries, [&](const auto& /*query*/, const Error& error) {
            if (!passes_over_other_types()) throw Error(error);
            is_other_type = true;
          });
      retry_deadline_.reset();
      if (is_other_type) {
        on_page({.after = want.after, .info = {}, .entries = {}, .at_end = true});
        return;
      }
      if (pages.empty()) {
        read(want, on_page);
        return;
      }
      reader.size.observe(pages.front(), want.passed);
      on_page(pages.front());
    };
    request.on_error = [=, this, &reader](const Error& error) {
      reader.size.observe(error);
      retry(error, [=, this] { read(want, on_page); });
    };
    connection_.send(std::move(request));
  }

  StreamInfo read_backwards(const std::string& key, EntryId from, std::size_t limit,
                            const Visit& visit) override {
    stream::BackwardScan scan(key, from, limit);
    bool wants_more = true;
    std::size_t most = 64;
    std::function<void()> ask;
    const auto on_replies = [&](redis::ReplyReader replies) {
      // The page that was asked for ahead is waited for, so that the connection can be used again.
      if (!wants_more) session_.end();
      if (session_.ended()) return;
      const std::span<const Entry> entries = scan.read(replies, /*unhurried=*/false);
      retry_deadline_.reset();
      // Redis prepares the next page while this one is decoded.
      if (!scan.done()) ask();
      wants_more = visit(entries, scan.info(), scan.share());
      if (scan.done()) session_.end();
    };
    const auto on_error = [&](const Error& error) {
      if (!wants_more ||
          (passes_over_other_types() && std::string_view(error.what()).contains("WRONGTYPE")))
        session_.end();
      scan.fail(error);
      retry(error, ask);
    };
    ask = [&] {
      redis::Request request{.commands = {}, .on_replies = on_replies, .on_error = on_error};
      // Pages grow by steps, since a reader may need only the last few entries.
      scan.ask(request.commands, std::exchange(most, std::min(4 * most, std::size_t{1} << 20)));
      connection_.send(std::move(request));
    };
    if (scan.done()) return {};
    ask();
    session_.run();
    return scan.info();
  }

  stream::KeyList find(const std::string& prefix) override {
    stream::PrefixSearch search(connection_, prefix);
    return await_list([&](const auto& on_done) { search.run(nullptr, on_done); }, /*retries=*/true);
  }

  stream::KeyList list(const stream::ScanOptions& options) override {
    return await_list(
        [&](const auto& on_done) { stream::scan_keys(connection_, options, on_done); },
        /*retries=*/false);
  }

  std::string describe() override {
    std::string words;
    stream::describe_database(connection_, database_, [&](const std::string& where) {
      words = where;
      session_.end();
    });
    session_.run();
    return words;
  }

  void abandon() override {
    retries_.clear();
    timer_.cancel();
    if (!connection_.idle()) connection_.close();
  }

 private:
  struct Reader {
    explicit Reader(const redis::Connection& connection) : pages(connection) {}
    stream::Pages pages;
    stream::PageSize size;
  };

  [[nodiscard]] bool passes_over_other_types() const {
    return session_.settings.hub.streams.prefix.has_value();
  }

  /// Calls `again` after a while, or ends the session with the error if that is final.
  void retry(const Error& error, std::function<void()> again) {
    if (session_.ended()) return;
    retries_.push_back(std::move(again));
    if (retries_.size() > 1) return;
    const auto delay = retry_deadline_.after(error);
    if (!delay) {
      session_.end(error);
      return;
    }
    after(timer_, *delay, [this] {
      for (const auto& each : std::exchange(retries_, {})) each();
    });
  }

  template <class Begin>
  stream::KeyList await_list(Begin begin, bool retries) {
    stream::KeyList found;
    std::function<void(stream::KeyList)> on_done = [&](stream::KeyList list) {
      found = std::move(list);
      if (found.failure && retries) {
        retry(*found.failure, [&] { begin(on_done); });
      } else {
        session_.end(found.failure);
      }
    };
    begin(on_done);
    session_.run();
    return found;
  }

  HistorySession& session_;
  int database_;
  redis::Connection connection_;
  std::map<std::string, Reader> readers_;
  stream::RetryDeadline retry_deadline_;
  Timer timer_;
  std::vector<std::function<void()>> retries_;
};

}  // namespace

std::unique_ptr<HistorySource> make_redis_history(HistorySession& session) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the session has checked
  return std::make_unique<RedisHistory>(session, *session.settings.address);
}

}  // namespace fanhub
