#pragma once

#include <mutex>

#include "record/record.hpp"

namespace fanhub::table {

/// Makes something of records: a table, a summary, a chart's lines.
class Collector {
 public:
  virtual ~Collector() = default;

  virtual void add(const Record& record) = 0;
  /// Whether it should be given no more until what it has made is taken.
  [[nodiscard]] virtual bool full() const { return false; }

  /// For those who share one between threads. It never locks this itself.
  std::mutex mutex;
};

}  // namespace fanhub::table
