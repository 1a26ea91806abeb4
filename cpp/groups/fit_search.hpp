#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "groups/ack_tracker.hpp"
#include "groups/consumer_context.hpp"
#include "groups/key_reader.hpp"
#include "stream/page_size.hpp"

namespace fanhub {

/// Looks ahead of a group for an entry that fits. Until one has, the options are more likely to be
/// wrong than the entries, so the consumer takes no more and gives up none.
class FitSearch {
 public:
  FitSearch(const ConsumerContext& context, KeyReader& reader)
      : context_(context), reader_(reader) {}

  /// Looks at one more page after `misfit`.
  void step(redis::Connection& connection, const Poison& misfit, std::chrono::milliseconds block,
            const stream::GroupCommands::Done& on_done, stream::GroupCommands::Failure on_error);
  void note_failure(const Error& error) { size_.observe(error); }
  /// Whether the last page was the stream's last.
  [[nodiscard]] bool at_end() const { return at_end_; }
  /// What is wrong, from the first page that had nothing fitting until something fits.
  [[nodiscard]] std::optional<std::string> problem() const {
    return reader_.fitted() ? std::nullopt : problem_;
  }

 private:
  const ConsumerContext& context_;
  KeyReader& reader_;
  stream::PageSize size_;
  std::optional<EntryId> after_;
  std::optional<std::string> problem_;
  bool at_end_ = false;
};

}  // namespace fanhub
