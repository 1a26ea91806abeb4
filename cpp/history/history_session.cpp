#include "history/history_session.hpp"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <ranges>
#include <utility>

#include "record/quote.hpp"
#include "stream/key_scan.hpp"

namespace fanhub {
namespace {

Layout untyped(Layout layout) {
  layout.types.clear();
  return layout;
}

}  // namespace

HistorySession::HistorySession(const HistorySettings& hub_settings, const Query& wanted,
                               Typing typing, TableChannel& result)
    : settings(hub_settings),
      query(wanted),
      channel(result),
      all_topics_(query.topics.is_everything()),
      decoder_(typing == Typing::declared ? settings.hub.layout : untyped(settings.hub.layout)),
      source_(settings.address ? make_redis_history(*this) : make_memory_history(*this)) {
  for (const std::string& path : query.where.paths()) check_.expect("where", path);
}

bool HistorySession::reads(std::string_view key) const {
  return settings.hub.streams.contain(key) &&
         (!settings.hub.keys_are_topics() || query.topics.matches(key));
}

std::vector<std::string> HistorySession::find_streams() {
  const StreamKeys& streams = settings.hub.streams;
  const bool own_only = settings.hub.keys_are_topics();
  std::vector<std::string> keys = streams.listed;
  if (streams.prefix && own_only && query.topics.is_exact()) {
    keys = query.topics.exact();
    std::erase_if(keys, [&](const std::string& key) {
      if (!streams.contain(key))
        warn(key, "outside", "is not read: it lacks the prefix " + quote(*streams.prefix));
      return !streams.contain(key);
    });
  } else if (streams.prefix) {
    const stream::KeyList list = source_->find(*streams.prefix);
    if (!list.complete || list.keys.size() > max_streams)
      throw Error(Fault::invalid_value, describe_too_many(*streams.prefix));
    if (list.keys.empty() && archived_.empty() && !query.is_confined)
      warn(describe_no_stream(*streams.prefix, source_->describe()));
    keys.assign(list.keys.begin(), list.keys.end());
  }
  if (own_only) std::erase_if(keys, [this](const auto& key) { return !query.topics.matches(key); });
  return keys;
}

void HistorySession::run() {
  constexpr std::chrono::milliseconds poll_interval(50);
  const auto work = asio::make_work_guard(io_);
  io_.restart();
  while (!ended_) {
    io_.run_one_for(poll_interval);
    if (channel.cancelled()) end(cancellation());
  }
  source_->abandon();
  if (failure_) throw Error(*failure_);
  ended_ = false;
}

void HistorySession::end(std::optional<Error> failure) {
  if (!std::exchange(ended_, true)) failure_ = std::move(failure);
}

void HistorySession::throw_if_cancelled() const {
  if (channel.cancelled()) throw cancellation();
}

void HistorySession::reject(const Entry& entry) {
  if (query.is_confined) return;
  if (rejected_++ == 0) first_rejection_ = std::string(entry.id_text) + ": " + decoder_.problem();
}

void HistorySession::warn(const std::string& stream, std::string_view kind,
                          const std::string& predicate) {
  warnings_[kind][stream] = predicate;
}

void HistorySession::warn_of_unmet_options(table::Table& table) const {
  table.warnings.append_range(check_.warnings());
  if (table.rows == 0) return;
  for (std::string& text : decoder_.unmet_options()) table.warnings.push_back(std::move(text));
}

void HistorySession::warn_of_absent() {
  std::erase_if(absent_, [this](const std::string& key) { return archived_.contains(key); });
  if (absent_.empty() || query.is_confined) return;
  const std::string where = source_->describe();
  for (const std::string& key : absent_)
    warn(key, "absent", "does not exist " + where + hint_at_prefix(key));
}

void HistorySession::add_warnings(table::Table& table) {
  constexpr std::size_t most_of_a_kind = 5;
  // A stream's key may be the name of a device that is not the asker's.
  const bool hides_keys = query.is_confined && !settings.hub.keys_are_topics();
  std::ranges::move(std::exchange(remarks_, {}), std::back_inserter(table.warnings));
  for (const auto& [kind, streams] : std::exchange(warnings_, {})) {
    for (const auto& [key, predicate] : streams | std::views::take(most_of_a_kind))
      table.warnings.push_back((hides_keys ? "a stream" : "the stream " + quote(key)) + ' ' +
                               predicate);
    if (streams.size() <= most_of_a_kind) continue;
    table.warnings.back() +=
        "; the like goes for " + std::to_string(streams.size() - most_of_a_kind) + " more streams";
  }
  if (const std::size_t count = std::exchange(rejected_, 0); count > 0) {
    table.warnings.push_back(std::to_string(count) + (count == 1 ? " entry was" : " entries were") +
                             " rejected, such as " + first_rejection_);
  }
}

}  // namespace fanhub
