#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <vector>

#include "record/packed.hpp"
#include "table/builder.hpp"

namespace fanhub::table {

/// The recent records. A record's age is how long ago it arrived, or how far a later record of its
/// topic is ahead of it by their own times, whichever is more. So each device is judged by its own
/// clock, a recording by its recorded one, and a topic that falls silent still drains.
///
/// It keeps the longest span that it has been told of, as far back as the records went that are
/// older than itself, and some spare rows beyond those.
class Window final : public Collector {
 public:
  /// Gets a record, its own time, and how many more records will follow.
  using Visit = std::function<void(const Record&, Moment, std::size_t)>;

  explicit Window(Shape shape);

  /// From now on it keeps at least this much. It never shrinks.
  void resize(Moment span, std::size_t most_rows);
  void add(const Record& record) override;
  /// Visits the records of the longest span, in order.
  void each(const Visit& visit);
  /// The newest records that are no older than `span`.
  Table table(Moment span, std::size_t most_rows);

 private:
  struct Row {
    std::size_t offset;
    Moment arrival;
    Moment time;
    /// The latest arrival of this row and those before it.
    Moment high_water;
  };

  [[nodiscard]] Packed packed(const Row& row) const;
  /// At most `most_rows` of the span's rows, newest first.
  [[nodiscard]] std::vector<const Row*> select(Moment span, std::size_t most_rows) const;
  void evict();
  [[nodiscard]] std::vector<bool> choose_kept(const std::vector<Moment>& ages) const;
  void compact(const std::vector<bool>& kept);
  void note_loss(Moment age, Moment arrival);
  [[nodiscard]] bool has_lost_within(Moment span) const;

  Builder builder_;
  Moment span_ = 0;
  std::size_t most_rows_ = 0;
  const Moment created_ = now();
  /// How long before `created_` the oldest record arrived.
  Moment backfill_ = 0;
  Bytes records_;
  std::deque<Row> rows_;
  Moment evicted_at_ = created_;
  std::size_t evict_above_;
  /// For each eviction, the least age and the latest arrival of the rows that it dropped.
  std::map<Moment, Moment> losses_;
};

}  // namespace fanhub::table
