#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "history/history_source.hpp"
#include "history/settings.hpp"
#include "history/table_channel.hpp"
#include "position/selector.hpp"
#include "record/decoder.hpp"
#include "table/field_check.hpp"

namespace fanhub {

/// What one query, one survey or an archiver reads with: a source of entries, an event
/// loop that runs on the calling thread, a decoder, and the warnings for its table.
class HistorySession {
 public:
  /// Whether records get the types that the hub declares. A table's columns can apply those sooner.
  enum class Typing : std::uint8_t { declared, as_written };
  HistorySession(const HistorySettings& hub_settings, const Query& wanted, Typing typing,
                 TableChannel& result);

  /// Whether the hub reads the stream, and it may have the query's topics.
  [[nodiscard]] bool reads(std::string_view key) const;
  /// The keys of such streams. Not while `run` runs.
  std::vector<std::string> find_streams();

  HistorySource& source() { return *source_; }
  Executor executor() { return io_.get_executor(); }
  /// Does the I/O until `end` is called. Throws the error that it ended with, or if the reading is
  /// cancelled; nothing that was sent may be waited for after that.
  void run();
  void end(std::optional<Error> failure = std::nullopt);
  void throw_if_cancelled() const;
  [[nodiscard]] bool ended() const { return ended_; }

  /// As `Decoder::decode`, for the query's topics and filter.
  template <class Visit>
  void decode(const Entry& entry, std::string_view stream, Visit visit) {
    const auto wanted = [this](auto topic) { return all_topics_ || query.topics.matches(topic); };
    const auto if_matched = [&](const Record& record) {
      check_.observe(record);
      if (!applies_filter || query.where.matches(record)) visit(record);
    };
    if (!decoder_.decode(entry, stream, wanted, if_matched)) reject(entry);
  }
  /// Adds the warning "the stream KEY `predicate`". It replaces an earlier one of the same kind.
  void warn(const std::string& stream, std::string_view kind, const std::string& predicate);
  /// The archive has had this stream, so that it is no surprise if Redis lacks it.
  void note_archived(const std::string& stream) { archived_.insert(stream); }
  /// The stream does not exist. `warn_of_absent` will say so.
  void note_absent(const std::string& stream) { absent_.push_back(stream); }
  /// Asks which streams there are instead. Not while `run` runs.
  void warn_of_absent();
  /// Adds a warning that is about no one stream.
  void warn(std::string text) { remarks_.push_back(std::move(text)); }
  /// For the last table.
  void warn_of_unmet_options(table::Table& table) const;
  /// Moves the warnings so far to the table.
  void add_warnings(table::Table& table);

  /// Otherwise that is left to whoever gets the records.
  bool applies_filter = true;
  const HistorySettings& settings;
  const Query& query;
  TableChannel& channel;

 private:
  void reject(const Entry& entry);

  table::FieldCheck check_;
  bool all_topics_;
  Decoder decoder_;
  asio::io_context io_{1};
  std::unique_ptr<HistorySource> source_;
  bool ended_ = false;
  std::optional<Error> failure_;
  /// What is said of each stream, by the kind of warning.
  std::map<std::string_view, std::map<std::string, std::string>> warnings_;
  std::vector<std::string> remarks_;
  std::vector<std::string> absent_;
  std::set<std::string> archived_;
  std::size_t rejected_ = 0;
  std::string first_rejection_;
};

}  // namespace fanhub
