#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/json_reader.hpp"
#include "record/record.hpp"
#include "record/types.hpp"

namespace fanhub {

/// The last field of a dead letter, after the entry's own.
inline constexpr std::string_view dead_letter_field = "fanhub:dead";

/// Where a stream's entries keep their topic and their data.
struct Layout {
  /// Empty if the topic is the stream's key.
  std::optional<std::string> topic_field = "DeviceId";
  std::optional<std::string> payload_field;
  std::map<std::string, Kind> types;
};

/// Turns entries into records: for live reading, catching up, history and groups alike.
class Decoder {
 public:
  explicit Decoder(Layout layout);

  /// Calls `visit(record)` for the entry's record, if `wanted(topic)` says so. An entry that is not
  /// wanted costs only the search for its topic. The record lasts until the decoder's next call.
  /// Returns false if the entry must be rejected.
  template <class Wanted, class Visit>
  bool decode(const Entry& entry, std::string_view stream, Wanted wanted, Visit visit) {
    const auto topic = open(entry, stream);
    if (topic && wanted(*topic)) {
      visit(Record{
          .topic = *topic, .stream = stream, .sender = {}, .id = entry.id(), .fields = fields()});
    }
    return topic.has_value();
  }
  template <class Visit>
  bool decode(const Entry& entry, std::string_view stream, Visit visit) {
    return decode(entry, stream, [](std::string_view /*topic*/) { return true; }, visit);
  }
  /// Why the last entry was rejected, and which option would help.
  [[nodiscard]] std::string problem() const;

  /// The value of `topic_field` among `fields`, which may be any record's.
  std::optional<std::string_view> topic_in(std::span<const Field> fields);
  [[nodiscard]] const Layout& layout() const { return layout_; }

 private:
  /// Returns the entry's topic, or nothing if it must be rejected.
  std::optional<std::string_view> open(const Entry& entry, std::string_view stream);
  /// The typed fields of the entry that was opened.
  std::span<const Field> fields();
  [[nodiscard]] std::optional<std::string_view> flat_value(std::string_view name) const;
  [[nodiscard]] std::optional<std::string_view> only_value() const;
  void split_flat(std::vector<Field>& fields) const;
  std::optional<std::string_view> open_fields(std::string_view stream);
  std::optional<std::string_view> find_topic(std::span<const Field> fields, std::string_view path);

  Layout layout_;
  Types types_;
  JsonReader json_;
  Arena arena_;

  Entry entry_;
  bool flat_ = true;
  std::optional<std::string> payload_problem_;
  std::vector<Field> fields_;
  std::vector<Field> siblings_;
  std::vector<Field> nested_;
};

}  // namespace fanhub
