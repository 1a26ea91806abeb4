#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "redis/connection.hpp"
#include "stream/backoff.hpp"
#include "stream/backward_scan.hpp"
#include "stream/page_size.hpp"
#include "stream/pages.hpp"
#include "sync/log.hpp"

namespace fanhub::stream {

/// Reads what is older than the live reader's place: one page at a time, with a rest after each, so
/// that however much is wanted, Redis has time for its other clients.
class PageReader {
 public:
  /// One page for those who are catching up.
  struct Job {
    StreamTag stream;
    std::string key;
    EntryId after;
    /// The number of entries ever added through `after`, if that is known.
    std::int64_t passed;
    std::function<void(const Page& page)> on_page;
    std::function<void(const Error& error)> on_failure;
  };

  /// A stream to be read backwards, through any outage.
  struct BackwardJob {
    BackwardScan scan;
    /// Returns whether it wants more.
    std::function<bool(std::span<const Entry>)> on_entries;
    std::function<void()> on_done;
    /// The page will be asked for again.
    std::function<void(const Error& error)> on_failure;
    int failures = 0;
    std::string problem{};
  };

  /// `next_job` is called before each page. A job that fails is not repeated; it is asked anew.
  PageReader(const Executor& executor, const redis::Address& address, Log& log,
             std::function<std::optional<Job>()> next_job);

  /// There may be a job. It calls nothing before it returns.
  void wake();
  /// Backward scans take turns with each other, and with the jobs.
  void add(BackwardJob job);
  void close();
  /// Why a backward scan has failed again and again, if one has.
  [[nodiscard]] std::optional<std::string> problem() const;

 private:
  void ask();
  void ask(const Job& job);
  void ask_backward();
  void end_backward(std::list<BackwardJob>::iterator job);
  /// `asked` and `answered` are the times of the request that has just been dealt with.
  void rest_after(Clock::time_point asked, Clock::time_point answered);
  void rest_after(const Error& error);
  void rest(std::chrono::duration<double> time);

  redis::Connection connection_;
  Log& log_;
  std::function<std::optional<Job>()> next_job_;
  Pages pages_;
  std::map<StreamTag, PageSize> sizes_;
  std::list<BackwardJob> backward_jobs_;
  bool backward_next_ = false;
  Timer timer_;
  Backoff backoff_;
  Clock::time_point idle_since_;
  bool busy_ = false;
  bool closed_ = false;
};

}  // namespace fanhub::stream
