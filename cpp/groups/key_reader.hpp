#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "groups/consumer_options.hpp"
#include "hub/settings.hpp"
#include "record/decoder.hpp"

namespace fanhub {

/// Reads a group's entries as records with a key in its queue. An entry *fits* if it can be
/// decoded and has all of the key's fields.
class KeyReader {
 public:
  enum class Origin : std::uint8_t { group, dead_letters };
  KeyReader(const ConsumerOptions& options, const HubSettings& hub, std::size_t stream,
            Origin source);

  /// Returns whether the entry fits. What follows lasts until the next call.
  bool read(const Entry& entry, EntryId id);
  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] std::string_view key() const { return key_.view(); }
  /// Why it does not fit, and which fields it has.
  [[nodiscard]] std::string problem() const;

  /// Whether any entry has ever fitted.
  [[nodiscard]] bool fitted() const { return fitted_; }

 private:
  bool write_key();
  /// With its type if it is one of the record's own fields, and otherwise as text.
  [[nodiscard]] Field topic_field() const;

  const ConsumerOptions& options_;
  Decoder decoder_;
  std::string stream_;
  /// Unique among the readers that share a queue.
  std::uint64_t serial_;
  Record record_;
  Bytes key_;
  const std::string* missing_ = nullptr;
  bool fitted_ = false;
};

}  // namespace fanhub
