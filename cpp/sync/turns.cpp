#include "sync/turns.hpp"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <deque>
#include <utility>

namespace fanhub {

namespace {

using namespace std::chrono_literals;

class TurnQueue final : public asio::io_context::service {
 public:
  static inline asio::io_context::id id;

  explicit TurnQueue(asio::io_context& io) : service(io) {}

  void add(std::function<void()> job) {
    jobs_.push_back(std::move(job));
    if (!std::exchange(posted_, true)) post();
  }

 private:
  void shutdown() override { jobs_.clear(); }

  void post() {
    asio::post(get_io_context(), [this, posted_at = Clock::now()] {
      // A time slice is as long as the wait for it, so that under load the jobs get half of the
      // time.
      const auto now = Clock::now();
      run_until(now + std::clamp<Clock::duration>(now - posted_at, 1ms, 10ms));
    });
  }

  void run_until(Clock::time_point end) {
    do {
      const std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      job();
    } while (!jobs_.empty() && Clock::now() < end);
    posted_ = !jobs_.empty();
    if (posted_) post();
  }

  std::deque<std::function<void()>> jobs_;
  bool posted_ = false;
};

}  // namespace

void in_turn(const Executor& executor, std::function<void()> job) {
  asio::use_service<TurnQueue>(executor.context()).add(std::move(job));
}

}  // namespace fanhub
