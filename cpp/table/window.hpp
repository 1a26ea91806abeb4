#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "record/packed.hpp"
#include "table/device_clock.hpp"
#include "table/table_builder.hpp"

namespace fanhub::table {

/// The recent records. A record's age is how long ago it arrived, or how far its topic's
/// DeviceClock has since gone past its own time, whichever is more. So each device is judged by its
/// own clock, a recording by its recorded one, and a topic that falls silent still drains.
///
/// It keeps the longest span that it has been told of, as far back as the records went that are
/// older than itself, and some spare rows beyond those.
class Window final : public Collector {
 public:
  explicit Window(TableOptions options);

  /// From now on it keeps at least this much. It never shrinks.
  void resize(Timestamp span, std::size_t most_rows);
  void add(const Record& record) override;
  /// The newest records that are no older than `span`.
  Table table(Timestamp span, std::size_t most_rows);

 private:
  struct Row {
    std::size_t offset;
    Timestamp arrival;
    Timestamp time;
    /// That, as far as its topic's clock bears it out.
    Timestamp clock;
    /// The latest arrival of this row and those before it.
    Timestamp high_water;
  };

  [[nodiscard]] Packed packed(const Row& row) const;
  /// At most `most_rows` of the span's rows, newest first.
  [[nodiscard]] std::vector<const Row*> select(Timestamp span, std::size_t most_rows) const;
  /// A table of these rows, which are newest first, or of as many as fit in memory.
  Table build(std::span<const Row* const> rows);
  void evict();
  [[nodiscard]] std::vector<bool> choose_kept(const std::vector<Timestamp>& ages) const;
  void compact(const std::vector<bool>& kept);
  void note_loss(Timestamp age, Timestamp arrival);
  [[nodiscard]] bool has_lost_within(Timestamp span) const;

  TableOptions options_;
  std::unique_ptr<TableBuilder> builder_ = std::make_unique<TableBuilder>(options_, 0);
  Timestamp span_ = 0;
  std::size_t most_rows_ = 0;
  const Timestamp created_ = now();
  /// How long before `created_` the oldest record arrived.
  Timestamp backfill_ = 0;
  Bytes records_;
  std::deque<Row> rows_;
  TextMap<DeviceClock> clocks_;
  Timestamp evicted_at_ = created_;
  std::size_t evict_above_;
  /// For each eviction, the least age and the latest arrival of the rows that it dropped.
  std::map<Timestamp, Timestamp> losses_;
};

}  // namespace fanhub::table
