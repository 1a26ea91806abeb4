#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "base/bytes.hpp"
#include "record/decoder.hpp"

namespace fanhub {

/// A record that is to be published.
struct Draft {
  /// It goes into the topic fields that the record lacks, and must agree with those that it has.
  std::optional<Field> topic{};
  Fields fields;
  /// These go beside the payload if the layout has a `payload_field`, and otherwise with the rest.
  Fields beside{};
  /// The fields are to be a payload even if the layout would write them flat.
  bool as_payload = false;
  /// It must come back as one record, even if it has a field of the name of `records_field`.
  bool is_one_record = false;
};

/// Lays records out as entries that a Decoder with the same layout reads back.
class EntryEncoder {
 public:
  explicit EntryEncoder(Layout layout);

  /// The entry lasts until the next call. Throws if a reader would reject it.
  Entry encode(const Draft& draft);

 private:
  void place_topic(const Field& topic, Fields beside);
  /// Makes the fields the one element of the array, if they have a field of its name.
  void keep_whole(const std::string& records_field);
  /// Whether they are one array, which written flat would be read as several records.
  [[nodiscard]] bool is_lone_array() const;
  void add_flat(Fields fields);
  void add_payload();

  Decoder decoder_;
  const Layout& layout_ = decoder_.layout();
  std::vector<Field> fields_;
  Bytes payload_;
  Arena arena_;
  std::vector<std::string_view> words_;
};

}  // namespace fanhub
