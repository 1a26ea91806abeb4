#include "runtime/excursion.hpp"

#include <boost/asio/executor_work_guard.hpp>

#include "record/json_writer.hpp"

namespace fanhub {
namespace {

/// Columns apply the declared types themselves.
Layout untyped(Layout layout) {
  layout.types.clear();
  return layout;
}

}  // namespace

Excursion::Excursion(const Settings& hub_settings, const Selector& topics, Reading& result)
    : settings(hub_settings),
      reading(result),
      topics_(topics),
      all_topics_(topics.matches("")),
      decoder_(untyped(settings.hub.layout)),
      connection_(io_.get_executor(), settings.address.value_or(redis::Address{})) {}

void Excursion::run() {
  constexpr std::chrono::milliseconds glance(50);
  const auto work = asio::make_work_guard(io_);
  ended_ = false;
  while (!ended_) {
    io_.run_one_for(glance);
    if (reading.cancelled()) end(Error(Fault::closed, "the reading was cancelled"));
  }
  connection_.close();
  if (failure_) throw Error(*failure_);
}

void Excursion::end(std::optional<Error> failure) {
  if (!std::exchange(ended_, true)) failure_ = std::move(failure);
}

void Excursion::retry(const Error& error, Timer& timer, std::function<void()> again) {
  if (ended_) return;
  if (const auto delay = patience_.after(error)) {
    after(timer, *delay, std::move(again));
  } else {
    end(error);
  }
}

std::optional<Record> Excursion::open(const Entry& entry, std::size_t stream) {
  const std::string& key = settings.hub.streams[stream];
  const auto topic = decoder_.open(entry, key);
  if (!topic && rejected_++ == 0) {
    first_rejection_ = std::string(entry.id_text) + ": " + decoder_.problem();
  }
  if (!topic || !(all_topics_ || topics_.matches(*topic))) return std::nullopt;
  return Record{
      .topic = *topic, .stream = key, .sender = {}, .id = entry.id(), .fields = decoder_.fields()};
}

void Excursion::doubt(std::size_t stream, std::string_view kind, const std::string& predicate) {
  doubts_[{stream, kind}] = "the stream " + quote(settings.hub.streams[stream]) + ' ' + predicate;
}

void Excursion::add_doubts(table::Table& table) {
  for (auto& [about, doubt] : std::exchange(doubts_, {})) table.doubts.push_back(std::move(doubt));
  if (const std::size_t count = std::exchange(rejected_, 0); count > 0) {
    table.doubts.push_back(std::to_string(count) + (count == 1 ? " entry was" : " entries were") +
                           " rejected, such as " + first_rejection_);
  }
}

}  // namespace fanhub
