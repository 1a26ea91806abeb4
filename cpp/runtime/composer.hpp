#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "base/arena.hpp"
#include "hub/parcel.hpp"
#include "record/encoder.hpp"
#include "redis/commands.hpp"
#include "runtime/settings.hpp"

namespace fanhub {

/// Records that are ready to be published together: commands for Redis, or a parcel without it.
struct Draft {
  redis::Commands commands;
  Parcel parcel;
};

/// Turns callers' fields into drafts and parcels, on the caller's thread. Not thread-safe.
/// It throws, and adds nothing, if a record is not valid.
class Composer {
 public:
  explicit Composer(Settings settings);

  /// Without `topic`, the fields must hold it. Without `stream`, it is the hub's first.
  void add(Draft& draft, const std::optional<Field>& topic, std::span<const Field> fields,
           std::optional<std::string_view> stream);
  /// For `dispatch`, which keeps the fields as they are, apart from declared types.
  /// The parcel lasts until the next call.
  Parcel& parcel(std::string_view topic, std::span<Field> fields, std::string_view sender);

 private:
  [[nodiscard]] std::string_view key_for(const std::optional<Field>& topic,
                                         std::optional<std::string_view> stream) const;

  Settings settings_;
  Encoder encoder_;
  Decoder decoder_;
  Types types_;
  Arena arena_;
  Parcel parcel_;
};

}  // namespace fanhub
