#include "server/metrics.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <string_view>

#include "os/mapping.hpp"

namespace fanhub {
namespace {

struct Metric {
  const char* stat;
  std::string_view name;
  std::string_view help;
  /// The stat is in thousandths of the metric's unit.
  bool milli = false;
};

// One whose name ends in _total is a counter.
constexpr std::array metrics{
    Metric{"connected", "connected", "Whether Redis can be read."},
    Metric{"outages", "outages_total", "Times that Redis could not be read."},
    Metric{"lag_ms", "lag_seconds", "How far reading is from the stream's end, by entry ids.",
           true},
    Metric{"streams", "streams", "Streams that are read."},
    Metric{"entries", "entries_total", "Entries read as they were added."},
    Metric{"unwatched", "unwatched_total", "Entries that had no subscriber."},
    Metric{"rejected", "rejected_total", "Entries that could not be decoded."},
    Metric{"gaps", "gaps_total", "Gaps reported, one for each subscriber told."},
    Metric{"invalid", "invalid_total", "Records that did not validate against a model."},
    Metric{"handler_errors", "handler_errors_total", "Exceptions from subscriptions' handlers."},
    Metric{"topics", "topics", "Topics, prefixes and patterns that have subscribers."},
    Metric{"subscribers", "subscribers", "Subscribers of every kind."},
    Metric{"catching_up", "catching_up", "Subscribers that are behind."},
    Metric{"connections", "connections", "Open WebSockets and event streams."},
    Metric{"refused", "refused_total", "Requests refused by a guard, by authorize or by a limit."},
    Metric{"buffered_bytes", "buffered_bytes", "Bytes that count against max_buffered."},
    Metric{"retained", "retained", "Records kept for snapshots."},
    Metric{"evicted", "evicted_total", "Records that had to leave those kept for snapshots."},
    Metric{"posted_ms", "updated_timestamp_seconds", "When these figures were taken.", true},
};

constexpr std::array group_metrics{
    Metric{"active", "group_active_streams", "Streams that are read; 0 while a pipe stands by."},
    Metric{"pending", "group_pending", "Entries that have been read and are not yet acknowledged."},
    Metric{"acknowledged", "group_acknowledged_total", "Entries that are done."},
    Metric{"claimed", "group_claimed_total", "Entries taken over from other members."},
    Metric{"dead", "group_dead_total", "Entries moved to the dead letters."},
    Metric{"gaps", "group_gaps_total", "Times that entries were gone before they were done."},
    Metric{"leases_lost", "group_leases_lost_total", "Times that a pipe has lost its lease."},
    Metric{"error", "group_stuck", "Members in this process that cannot work."},
};

/// True, and the text of an error, count as 1.
std::int64_t number_of(const Stats::mapped_type& stat) {
  if (const auto* const number = std::get_if<std::int64_t>(&stat)) return *number;
  return stat == Stats::mapped_type(true) || std::holds_alternative<std::string>(stat) ? 1 : 0;
}

/// Appends the lines that come before a metric's samples, and returns its whole name.
std::string introduce(std::string& text, const Metric& metric) {
  const std::string name = "fanhub_" + std::string(metric.name);
  text.append("# HELP ").append(name).append(" ").append(metric.help).append("\n");
  text.append("# TYPE ").append(name).append(name.ends_with("_total") ? " counter\n" : " gauge\n");
  return name;
}

std::string labels_of(const GroupStats& worker) {
  std::string text = "{group=\"";
  for (const char letter : worker.group) {
    if (letter == '"' || letter == '\\' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + "\",kind=\"" + (worker.is_pipe ? "pipe" : "consume") + "\"}";
}

std::string thousandths(std::int64_t value) {
  return std::to_string(value / 1000) + '.' + std::to_string(1000 + (value % 1000)).substr(1);
}

}  // namespace

SharedMetrics::SharedMetrics(std::size_t workers) : workers_(workers) {
  const std::size_t size = workers * metrics.size() * sizeof(std::int64_t);
  cells_ = std::static_pointer_cast<std::int64_t>(map_memory(size, Sharing::with_children));
}

std::int64_t& SharedMetrics::cell(std::size_t worker, std::size_t metric) const {
  return cells_.get()[(worker * metrics.size()) + metric];
}

void SharedMetrics::post(std::size_t worker, const Stats& stats) {
  using namespace std::chrono;
  const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch());
  for (std::size_t i = 0; i + 1 < metrics.size(); ++i) {
    std::atomic_ref(cell(worker, i)).store(number_of(stats.at(metrics[i].stat)));
  }
  std::atomic_ref(cell(worker, metrics.size() - 1)).store(now.count());
}

std::string SharedMetrics::text() const {
  std::string text;
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    const Metric& metric = metrics[i];
    const std::string name = introduce(text, metric);
    for (std::size_t worker = 0; worker < workers_; ++worker) {
      const std::int64_t value = std::atomic_ref(cell(worker, i)).load();
      text += name;
      if (workers_ > 1) text.append("{worker=\"").append(std::to_string(worker)).append("\"}");
      text.append(" ")
          .append(metric.milli ? thousandths(value) : std::to_string(value))
          .append("\n");
    }
  }
  return text;
}

std::string metrics_text(const Stats& hub, std::span<const GroupStats> workers) {
  SharedMetrics own(1);
  own.post(0, hub);
  std::string text = own.text();
  for (const Metric& metric : group_metrics) {
    std::map<std::string, std::int64_t> samples;
    for (const GroupStats& worker : workers) {
      if (const auto stat = worker.stats.find(metric.stat); stat != worker.stats.end())
        samples[labels_of(worker)] += number_of(stat->second);
    }
    if (samples.empty()) continue;
    const std::string name = introduce(text, metric);
    for (const auto& [labels, value] : samples)
      text.append(name).append(labels).append(" ").append(std::to_string(value)).append("\n");
  }
  return text;
}

}  // namespace fanhub
