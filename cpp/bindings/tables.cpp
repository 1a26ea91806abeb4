#include "bindings/tables.hpp"

#include <pybind11/stl.h>

#include "history/history.hpp"
#include "hub/subscription_spec.hpp"
#include "position/since.hpp"
#include "table/window.hpp"

namespace fanhub::bindings {
namespace {

using Text = std::optional<std::string>;

Query make_query(const Settings& settings, const SubscriptionSpec& spec, const Text& since,
                 const Text& until, std::size_t limit) {
  // A hub without Redis has no streams, but times mean the same to it.
  HubSettings hub = settings.hub;
  if (hub.streams.empty()) hub.streams.emplace_back();
  const auto parse = [&](const Text& text, const char* option) {
    return text ? parse_since(*text, hub.streams, option) : Start(hub.streams.size());
  };
  return {.topics = spec.feed_key.topics,
          .since = parse(since, "since"),
          .until = parse(until, "until"),
          .limit = limit};
}

/// The same topics, with no range and another limit.
Query unbounded(const Query& query, std::size_t limit) {
  const Start open(query.since.size());
  return {.topics = query.topics, .since = open, .until = open, .limit = limit};
}

/// Gives the collector what the query selects of the window, going by the records' own times.
/// With `tail`, the query's limit counts from the newest record, whatever its topic.
void recall(table::Window& window, const Query& query, table::Collector& collector, bool tail) {
  without_gil([&] {
    const std::scoped_lock lock(window.mutex, collector.mutex);
    const std::optional<Mark> since = query.since.front();
    const std::optional<Mark> until = query.until.front();
    std::size_t left = query.limit;
    window.each([&](const Record& record, Timestamp time, std::size_t newer) {
      if (tail && newer >= query.limit) return;
      const EntryId id{.ms = static_cast<std::uint64_t>(time / millisecond)};
      const bool inside = (!since || id > since->id) && (!until || id <= until->id);
      if (left == 0 || !inside || !query.topics.matches(record.topic)) return;
      collector.add(record);
      --left;
    });
  });
}

std::shared_ptr<TableChannel> channel_of(table::Table table) {
  auto channel = make_fork_safe<TableChannel>();
  channel->deliver(std::move(table));
  channel->finish(nullptr);
  return channel;
}

/// Whether one position is at or past another, in every stream.
bool reaches(const Settings& settings, std::string_view position, std::string_view goal) {
  const auto& streams = settings.hub.streams;
  return std::ranges::equal(parse_since(position, streams), parse_since(goal, streams),
                            [](const auto& at, const auto& end) { return !at->precedes(*end); });
}

}  // namespace

void register_tables(py::module_ module) {
  module.doc() = "Columns for Arrow, and what fills them.";
  register_arrays(module);
  register_collectors(module);
  register_recording(module);
  register_survey(module);

  py::class_<Query>(module, "Query").def(py::init(&make_query)).def("unbounded", &unbounded);
  py::class_<TableChannel, Signal, std::shared_ptr<TableChannel>>(module, "TableChannel")
      .def(py::init(&channel_of))
      .def("take", &TableChannel::take)
      .def("cancel", &TableChannel::cancel)
      .def_property_readonly("entries",
                             [](const TableChannel& self) { return self.entries_read.load(); })
      .def_property_readonly("share",
                             [](const TableChannel& self) { return self.share_read.load(); });
  module.def("read_history", [](const Settings& settings, const Query& query,
                                std::optional<std::size_t> batch_rows) {
    return read_history({settings.address.value(), settings.hub}, query, batch_rows);
  });
  module.def("read_topics", [](const Settings& settings, const Query& query, const Text& by) {
    return read_topics({settings.address.value(), settings.hub}, query.topics, by, query.limit);
  });
  module.def("recall", &recall);
  module.def("reaches", &reaches);
}

}  // namespace fanhub::bindings
