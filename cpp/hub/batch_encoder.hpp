#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "hub/subscriber.hpp"

namespace fanhub {

/// What `latest` and `retain` tell records apart by: the topic, and the value of `field`.
void write_key(Bytes& out, const Record& record, std::string_view field);

/// Sorts one batch of records into batches, a feed at a time. Each record is formatted once per
/// format, however many feeds want it.
class BatchEncoder {
 public:
  explicit BatchEncoder(std::shared_ptr<Budget> budget) : budget_(std::move(budget)) {}

  /// `context` must last until `clear`.
  void add(const Record& record, std::span<Feed* const> feeds, const Context* context = nullptr);
  /// The feeds that were given a record.
  [[nodiscard]] std::span<Feed* const> feeds() const { return feeds_; }
  /// One slice with the feed's records; for `latest`, one for the newest record of each key.
  /// They last until the next call.
  std::span<const Slice> build(const Feed& feed, std::size_t stream);
  void clear();

 private:
  struct Encoded {
    Format format;
    std::size_t begin;
    std::size_t end;
    EntryId id;
    std::int64_t count;
    const Context* context;
    const std::string* key_field;
    std::string_view key;
    const std::string* prefix;
  };

  std::uint32_t stage(const Record& record, const Feed& feed, std::size_t first);
  Slice gather(std::span<const std::uint32_t> picks, std::size_t stream);

  std::shared_ptr<Budget> budget_;
  std::uint64_t serial_ = 0;
  Bytes bytes_;
  Bytes key_;
  std::string position_;
  Arena keys_;
  std::vector<Encoded> encoded_;
  std::vector<Feed*> feeds_;
  std::vector<Slice> slices_;
};

}  // namespace fanhub
