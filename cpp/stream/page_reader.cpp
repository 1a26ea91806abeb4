#include "stream/page_reader.hpp"

#include <array>
#include <boost/asio/post.hpp>
#include <utility>

namespace fanhub::stream {

PageReader::PageReader(const Executor& executor, const redis::Address& address,
                       std::span<const std::string> streams, Log& log,
                       std::function<std::optional<Job>()> next_job)
    : connection_(executor, address),
      log_(log),
      next_job_(std::move(next_job)),
      pages_(streams),
      sizes_(streams.size()),
      timer_(executor) {}

void PageReader::wake() {
  if (!std::exchange(busy_, true)) rest({});
}

void PageReader::close() {
  closed_ = true;
  timer_.cancel();
  connection_.close();
}

void PageReader::rest(std::chrono::duration<double> time) {
  if (closed_) return;
  if (time.count() > 0) {
    after(timer_, time, [this] { ask(); });
  } else {
    asio::post(timer_.get_executor(), [this] { ask(); });
  }
}

void PageReader::ask() {
  std::optional<Job> job = closed_ ? std::nullopt : next_job_();
  if (!job) {
    busy_ = false;
    return;
  }
  const std::array wants{
      Want{.stream = job->stream, .after = job->after, .count = sizes_[job->stream].count()}};
  redis::Request request;
  pages_.ask(request.commands, wants);
  request.on_replies = [this, wants, on_page = std::move(job->on_page),
                        asked = Clock::now()](redis::Walker replies) {
    const auto answered = Clock::now();
    for (const Page& page : pages_.read(replies, wants)) {
      sizes_[page.stream].observe(page.entries, page.at_end);
      on_page(page);
    }
    backoff_.reset();
    // Redis is left alone for a fifth of the time or more. Routing the page counts towards that.
    rest(((answered - asked) / 4) - (Clock::now() - answered));
  };
  request.on_error = [this, on_failure = std::move(job->on_failure)](const Error& error) {
    if (closed_) return;
    on_failure();
    log_.write(Level::warning, "catch-up",
               [&] { return std::string("cannot catch up: ") + error.what() + "; retrying"; });
    rest(backoff_.next());
  };
  connection_.send(std::move(request));
}

}  // namespace fanhub::stream
