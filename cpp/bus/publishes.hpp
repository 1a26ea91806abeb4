#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "bus/calls.hpp"
#include "bus/settings.hpp"

namespace fanhub::bus {

struct Publish {
  std::string id;
  std::string reply;
  /// Whether a listener took it.
  FuturePtr answer;
  /// It was sent once, and the answer was lost.
  bool doubtful = false;
};

/// Replies on their way to ZooKeeper. No I/O.
///
/// One whose answer is lost is sent once more. That cannot deliver it twice, since it writes at
/// version 0, and if it succeeds the doubt is gone.
class Publishes {
 public:
  Publishes(const Settings& settings, Backend& backend) : settings_(settings), backend_(backend) {}

  void add(Publish publish);
  /// For one that a missing flag has stopped.
  void reject(const Publish& publish);

  void on_result(const Result& result);
  void on_connected();
  /// With an error, everything ends now. Without, what is left waits for the next session.
  void on_session_end(const std::optional<Error>& error);

  [[nodiscard]] bool idle() const { return held_.empty() && sent_.empty(); }
  void report(Stats& stats) const;

 private:
  void retry(Publish publish);
  void end_in_doubt(const Publish& publish);

  const Settings& settings_;
  Backend& backend_;
  std::deque<Publish> held_;
  std::deque<Publish> sent_;
  std::int64_t taken_ = 0;
  std::int64_t unclaimed_ = 0;
  std::int64_t unknown_ = 0;
};

}  // namespace fanhub::bus
