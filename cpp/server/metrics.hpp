#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "sync/future.hpp"

namespace fanhub {

/// The stats of each worker of a server, in memory that they share, so that whichever of them is
/// asked can answer for all.
class SharedMetrics {
 public:
  /// Processes that are forked after this share it.
  explicit SharedMetrics(std::size_t workers);

  void post(std::size_t worker, const Stats& stats);
  /// Prometheus text. With several workers, each sample has the label `worker`.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::size_t workers() const { return workers_; }

 private:
  [[nodiscard]] std::int64_t& cell(std::size_t worker, std::size_t metric) const;

  std::size_t workers_;
  std::shared_ptr<std::int64_t> cells_;
};

/// The statistics of one `consume` or `pipe`.
struct GroupStats {
  std::string group;
  bool is_pipe = false;
  Stats stats;
};

/// Prometheus text for one process. The figures of workers that share a group are added up.
std::string metrics_text(const Stats& hub, std::span<const GroupStats> workers);

}  // namespace fanhub
