#pragma once

#include <string>
#include <vector>

#include "record/entry.hpp"

namespace fanhub {

class HistorySession;

/// A database's streams, each with a few of its newest entries.
struct Survey {
  struct Sample {
    std::string id;
    /// As in Entry.
    std::vector<std::string> words;
  };
  struct Stream {
    std::string key;
    StreamInfo info;
    /// Oldest first.
    std::vector<Sample> samples;
  };

  std::vector<Stream> streams;
  /// There may be streams that were not looked for.
  bool partial = false;
};

/// Of the session's streams, or if it has none, of those that it finds. It reads within fixed
/// limits, however much Redis holds.
Survey take_survey(HistorySession& session);

}  // namespace fanhub
