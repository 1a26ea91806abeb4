#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/log.hpp"
#include "redis/connection.hpp"
#include "stream/pace.hpp"
#include "stream/pages.hpp"

namespace fanhub::stream {

/// Reads pages for those who are catching up: one at a time, with a rest after each, so that
/// however many there are, Redis has time for its other clients.
class PageReader {
 public:
  struct Job {
    std::size_t stream;
    EntryId after;
    std::function<void(const Page& page)> on_page;
    std::function<void()> on_failure;
  };

  /// `next_job` is called before each page. A job that fails is not repeated; it is asked anew.
  PageReader(const Executor& executor, const redis::Address& address,
             std::span<const std::string> streams, Log& log,
             std::function<std::optional<Job>()> next_job);

  /// There may be a job. It calls nothing before it returns.
  void wake();
  void close();

 private:
  void ask();
  void rest(std::chrono::duration<double> time);

  redis::Connection connection_;
  Log& log_;
  std::function<std::optional<Job>()> next_job_;
  Pages pages_;
  std::vector<PageSize> sizes_;
  Timer timer_;
  Backoff backoff_;
  bool busy_ = false;
  bool closed_ = false;
};

}  // namespace fanhub::stream
