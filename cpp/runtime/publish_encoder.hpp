#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "hub/local_batch.hpp"
#include "record/entry_encoder.hpp"
#include "redis/commands.hpp"
#include "runtime/settings.hpp"

namespace fanhub {

/// Records that are ready to be published together: commands for Redis, or entries for `memory://`.
struct PublishBatch {
  redis::Commands commands;
  std::vector<memory::MemoryStreams::Addition> additions;
  std::size_t entries = 0;
  std::size_t bytes = 0;
  /// If set, the time of the ids of the entries that are added next.
  std::optional<std::uint64_t> ms;
};

/// Turns callers' fields into batches, on the caller's thread. Not thread-safe.
/// It throws, and adds nothing, if a record is not valid.
class PublishEncoder {
 public:
  explicit PublishEncoder(Settings settings);

  /// Without a topic, the draft's fields must hold it. Without `stream`, it is the hub's first.
  void add(PublishBatch& batch, const Draft& draft, std::optional<std::string_view> stream);
  /// For `dispatch`, which keeps the fields as they are, apart from declared types.
  /// The local batch lasts until the next call.
  LocalBatch& local_batch(std::string_view topic, std::vector<Field>& fields,
                          std::string_view sender);

 private:
  [[nodiscard]] std::string_view key_for(const std::optional<Field>& topic,
                                         std::optional<std::string_view> stream) const;

  Settings settings_;
  EntryEncoder encoder_;
  Types types_;
  Arena arena_;
  LocalBatch local_batch_;
};

}  // namespace fanhub
