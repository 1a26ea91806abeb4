#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "groups/consumer_options.hpp"
#include "hub/settings.hpp"
#include "record/decoder.hpp"

namespace fanhub {

/// Reads a group's entries as records with a key in its queue. An entry *fits* if it can be
/// decoded and each of its records has all of the key's fields.
class KeyReader {
 public:
  KeyReader(const ConsumerOptions& options, const HubSettings& hub, std::string stream);

  /// Calls `visit(record, key)` for each of its records that matches and has a key, the last first.
  /// Both last for that call. Returns whether the entry fits.
  template <class Visit>
  bool read(const Entry& entry, EntryId id, Visit visit) {
    problem_.clear();
    const auto on_record = [&](Record& record) {
      record.id = id;
      if (!options_.where.matches(record)) {
        pass_over(record);
      } else if (write_key(record)) {
        visit(std::as_const(record), key_.view());
      }
    };
    if (!decoder_.decode(entry, stream_, on_record, Decoder::Order::last_to_first)) {
      problem_ = decoder_.problem();
    }
    return problem_.empty();
  }
  bool fits(const Entry& entry) {
    return read(entry, {}, [](const Record& /*record*/, std::string_view /*key*/) {});
  }
  /// Why the last entry does not fit, and which fields it has.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  /// Whether any record has ever had a key.
  [[nodiscard]] bool fitted() const { return fitted_; }

 private:
  bool write_key(const Record& record);
  /// A record that does not match may lack a key. If it has one, it shows that the options fit.
  void pass_over(const Record& record);
  /// With its type if it is one of the record's own fields, and otherwise as text.
  [[nodiscard]] Field topic_field(const Record& record);

  const ConsumerOptions& options_;
  Decoder decoder_;
  std::string stream_;
  Resolver resolver_;
  Bytes key_;
  std::string problem_;
  bool fitted_ = false;
};

}  // namespace fanhub
