#include "history/history_session.hpp"

#include <boost/asio/executor_work_guard.hpp>

#include "record/quote.hpp"
#include "stream/key_scan.hpp"

namespace fanhub {
namespace {

/// Columns apply the declared types themselves.
Layout untyped(Layout layout) {
  layout.types.clear();
  return layout;
}

}  // namespace

HistorySession::HistorySession(const HistorySettings& hub_settings, const Selector& topics,
                               TableChannel& result)
    : settings(hub_settings),
      channel(result),
      topics_(topics),
      all_topics_(topics.is_everything()),
      decoder_(untyped(settings.hub.layout)),
      connection_(io_.get_executor(), settings.address) {}

void HistorySession::run() {
  constexpr std::chrono::milliseconds poll_interval(50);
  const auto work = asio::make_work_guard(io_);
  ended_ = false;
  while (!ended_) {
    io_.run_one_for(poll_interval);
    if (channel.cancelled()) end(Error(Fault::closed, "the reading was cancelled"));
  }
  if (!connection_.idle()) connection_.close();
  if (failure_) throw Error(*failure_);
}

void HistorySession::end(std::optional<Error> failure) {
  if (!std::exchange(ended_, true)) failure_ = std::move(failure);
}

void HistorySession::retry(const Error& error, Timer& timer, std::function<void()> again) {
  if (ended_) return;
  if (const auto delay = retry_deadline_.after(error)) {
    after(timer, *delay, std::move(again));
  } else {
    end(error);
  }
}

void HistorySession::reject(const Entry& entry) {
  if (rejected_++ == 0) first_rejection_ = std::string(entry.id_text) + ": " + decoder_.problem();
}

void HistorySession::warn(std::size_t stream, std::string_view kind, const std::string& predicate) {
  warnings_[{stream, kind}] = "the stream " + quote(settings.hub.streams[stream]) + ' ' + predicate;
}

void HistorySession::warn_of_unmet_options(table::Table& table) const {
  if (table.rows == 0) return;
  for (std::string& text : decoder_.unmet_options()) table.warnings.push_back(std::move(text));
}

void HistorySession::warn_of_absent() {
  if (absent_.empty()) return;
  stream::describe_database(connection_, settings.address.database, [this](const auto& where) {
    for (const std::size_t stream : absent_) warn(stream, "absent", "does not exist " + where);
    end();
  });
  run();
}

void HistorySession::read_backwards(stream::BackwardScan& scan, std::size_t most,
                                    const std::function<bool(std::span<const Entry>)>& visit) {
  Timer timer(executor());
  std::function<void()> ask;
  const auto on_replies = [&](redis::ReplyReader replies) {
    if (ended_) return;
    const std::span<const Entry> entries = scan.read(replies, /*unhurried=*/false);
    note_answer();
    // Redis prepares the next page while this one is decoded.
    ask();
    if (!visit(entries)) end();
  };
  const auto on_error = [&](const Error& error) {
    scan.fail(error);
    retry(error, timer, ask);
  };
  ask = [&] {
    if (scan.done()) {
      end();
      return;
    }
    redis::Request request{.commands = {}, .on_replies = on_replies, .on_error = on_error};
    scan.ask(request.commands, most);
    connection_.send(std::move(request));
  };
  if (scan.done()) return;
  ask();
  run();
}

void HistorySession::add_warnings(table::Table& table) {
  for (auto& [about, text] : std::exchange(warnings_, {}))
    table.warnings.push_back(std::move(text));
  if (const std::size_t count = std::exchange(rejected_, 0); count > 0) {
    table.warnings.push_back(std::to_string(count) + (count == 1 ? " entry was" : " entries were") +
                             " rejected, such as " + first_rejection_);
  }
}

}  // namespace fanhub
