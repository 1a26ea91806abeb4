#include "stream/page_reader.hpp"

#include <array>
#include <boost/asio/post.hpp>
#include <utility>

#include "sync/turns.hpp"

namespace fanhub::stream {

PageReader::PageReader(const Executor& executor, const redis::Address& address, Log& log,
                       std::function<std::optional<Job>()> next_job)
    : connection_(executor, address),
      log_(log),
      next_job_(std::move(next_job)),
      pages_(connection_),
      timer_(executor) {}

void PageReader::wake() {
  if (std::exchange(busy_, true)) return;
  if (Clock::now() - idle_since_ > std::chrono::milliseconds(100)) {
    if (sizes_.size() > few_streams) sizes_.clear();
    for (auto& [stream, size] : sizes_) size.forget();
  }
  rest({});
}

void PageReader::add(BackwardJob job) {
  backward_jobs_.push_back(std::move(job));
  wake();
}

std::optional<std::string> PageReader::problem() const {
  for (const BackwardJob& job : backward_jobs_) {
    if (job.failures > 1) return job.problem;
  }
  return std::nullopt;
}

void PageReader::close() {
  closed_ = true;
  timer_.cancel();
  connection_.close();
}

void PageReader::rest(std::chrono::duration<double> time) {
  if (closed_) return;
  // The next page waits its turn behind the writes of the last, so pages do not pile up.
  const auto ask_in_turn = [this] { in_turn(timer_.get_executor(), [this] { ask(); }); };
  if (time.count() > 0) {
    after(timer_, time, ask_in_turn);
  } else {
    ask_in_turn();
  }
}

void PageReader::ask() {
  if (closed_) return;
  backward_next_ = !backward_next_ && !backward_jobs_.empty();
  if (const auto job = backward_next_ ? std::nullopt : next_job_()) {
    sizes_[job->stream].move_to(job->after);
    ask(*job);
  } else if (!backward_jobs_.empty()) {
    ask_backward();
  } else {
    busy_ = false;
    idle_since_ = Clock::now();
  }
}

void PageReader::ask(const Job& job) {
  const std::array queries{PageQuery{.stream = job.stream,
                                     .key = job.key,
                                     .after = job.after,
                                     .count = sizes_[job.stream].count()}};
  redis::Request request;
  pages_.ask(request.commands, queries);
  request.on_replies = [this, queries, job, asked = Clock::now()](redis::ReplyReader replies) {
    const auto answered = Clock::now();
    const auto pages = pages_.read(replies, queries);
    // A larger page may reach the stream's end, and then a loss is told before any record.
    if (pages.empty() || sizes_[job.stream].observe(pages.front(), job.passed)) {
      ask(job);
      return;
    }
    job.on_page(pages.front());
    rest_after(asked, answered);
  };
  request.on_error = [this, job](const Error& error) {
    if (closed_) return;
    sizes_[job.stream].observe(error);
    job.on_failure(error);
    rest_after(error);
  };
  connection_.send(std::move(request));
}

void PageReader::ask_backward() {
  // Live records wait while a page is decoded, so these pages are kept small.
  constexpr std::size_t most_entries = 2000;
  const auto place = backward_jobs_.begin();
  backward_jobs_.splice(backward_jobs_.end(), backward_jobs_, place);
  BackwardJob& job = *place;
  redis::Request request;
  job.scan.ask(request.commands, most_entries);
  request.on_replies = [this, place, &job, asked = Clock::now()](redis::ReplyReader replies) {
    const auto answered = Clock::now();
    const bool wanted = job.on_entries(job.scan.read(replies, /*unhurried=*/true));
    job.failures = 0;
    if (!wanted || job.scan.done()) end_backward(place);
    rest_after(asked, answered);
  };
  request.on_error = [this, place, &job](const Error& error) {
    if (closed_) return;
    job.on_failure(error);
    if (closed_) return;
    job.scan.fail(error);
    ++job.failures;
    job.problem = error.what();
    // The key has become something else, so it has no older entries.
    if (job.problem.contains("WRONGTYPE")) end_backward(place);
    rest_after(error);
  };
  connection_.send(std::move(request));
}

void PageReader::end_backward(std::list<BackwardJob>::iterator job) {
  const auto on_done = std::move(job->on_done);
  backward_jobs_.erase(job);
  on_done();
}

void PageReader::rest_after(Clock::time_point asked, Clock::time_point answered) {
  backoff_.reset();
  // Redis is left alone for a fifth of the time or more. Routing the page counts towards that.
  rest(((answered - asked) / 4) - (Clock::now() - answered));
}

void PageReader::rest_after(const Error& error) {
  log_.write(Level::warning, "catch-up",
             [&] { return std::string("cannot catch up: ") + error.what() + "; retrying"; });
  rest(backoff_.next());
}

}  // namespace fanhub::stream
