#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "position/gap.hpp"
#include "position/pattern.hpp"

namespace fanhub {

/// Where a socket began to get a topic, a prefix or a pattern.
struct TopicStart {
  /// Takes a position of few streams as it is. Of a larger one it keeps only a place that is past
  /// all of its marks, so that a socket's memory does not grow with its requests times the streams.
  static TopicStart at(const Position& position, std::size_t topics);

  /// The place in the stream after which the socket surely gets the records.
  [[nodiscard]] Mark after(StreamTag stream) const {
    const auto found = marks.find(stream);
    return found == marks.end() ? rest : found->second;
  }
  /// Becomes, in each stream, the earlier of the two starts or the later.
  void keep_earlier(const TopicStart& other);
  void keep_later(const TopicStart& other);

  Position marks{};
  /// For the other streams. It is 0-0 unless their marks were left out.
  Mark rest{};
  /// It has asked for the retained records too.
  bool snapshot = false;

  bool operator==(const TopicStart&) const = default;
};

/// The records that a subscriber leaves out, because its socket gets them through another.
///
/// A socket has had topic "a/1" since entry 50, and now asks for the prefix "a/" since entry 10.
/// The new subscriber excludes "a/1" after 50: it sends "a/1" from 11 to 50, and all of "a/2".
struct Exclusions {
  using Starts = std::map<std::string, std::shared_ptr<const TopicStart>, std::less<>>;

  /// `retained` says that the record is part of a snapshot.
  [[nodiscard]] bool contain(std::string_view topic, StreamTag stream, RecordId id,
                             bool retained) const;

  Starts exact;
  Starts prefixes;
  std::vector<std::pair<Pattern, std::shared_ptr<const TopicStart>>> patterns;
};

}  // namespace fanhub
