#include "bindings/tables.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "base/text.hpp"
#include "history/history.hpp"
#include "hub/subscription_spec.hpp"
#include "position/since.hpp"
#include "table/window.hpp"

namespace fanhub::bindings {
namespace {

using Text = std::optional<std::string>;

Query make_query(const Settings& settings, const SubscriptionSpec& spec, const Text& since,
                 const Text& until, std::optional<std::size_t> limit, bool from_newest,
                 bool is_confined) {
  const auto parse = [&](const Text& text, const char* option) {
    return text ? parse_since(*text, settings.hub.streams, option) : Start();
  };
  return {.topics = spec.feed_key.topics,
          .where = spec.feed_key.where,
          .since = parse(since, "since"),
          .until = parse(until, "until"),
          .limit = limit.value_or(Query().limit),
          .from_newest = from_newest,
          .is_confined = is_confined};
}

/// The same topics, with no range and another limit, in a few streams.
Query sample_of(const Query& query, std::size_t limit) {
  return {.topics = query.topics, .limit = limit, .from_newest = true, .is_sample = true};
}

HistorySettings make_history_settings(const Settings& settings, std::shared_ptr<ArchiveFeed> feed) {
  return {.address = settings.address,
          .memory = settings.memory,
          .hub = settings.hub,
          .archive = std::move(feed)};
}

/// Whether one position is at or past another, in every stream that both have.
bool reaches(std::string_view position, std::string_view goal) {
  const Position ends = parse_position(goal).marks;
  return std::ranges::all_of(parse_position(position).marks, [&](const auto& at) {
    const auto end = ends.find(at.first);
    return end == ends.end() || !at.second.precedes(end->second);
  });
}

}  // namespace

void register_tables(py::module_ module) {
  module.doc() = "Columns for Arrow, and what fills them.";
  register_arrays(module);
  register_collectors(module);
  register_recording(module);
  register_survey(module);
  register_archive(module);

  py::class_<Query>(module, "Query")
      .def(py::init(&make_query))
      .def("sample", &sample_of)
      .def_readonly("from_newest", &Query::from_newest);
  py::class_<TableChannel, Signal, std::shared_ptr<TableChannel>>(module, "TableChannel")
      .def("take", &TableChannel::take)
      .def("cancel", &TableChannel::cancel)
      .def_property_readonly("entries",
                             [](const TableChannel& self) { return self.entries_read.load(); })
      .def_property_readonly("share",
                             [](const TableChannel& self) { return self.share_read.load(); });
  py::class_<HistorySettings>(module, "HistorySettings").def(py::init(&make_history_settings));
  py::native_enum<table::Aggregate>(module, "Aggregate", "enum.Enum")
      .value("mean", table::Aggregate::mean)
      .value("min", table::Aggregate::min)
      .value("max", table::Aggregate::max)
      .value("sum", table::Aggregate::sum)
      .value("count", table::Aggregate::count)
      .value("first", table::Aggregate::first)
      .value("last", table::Aggregate::last)
      .finalize();
  using Names = std::vector<std::string>;
  module.def("read_history", [](const HistorySettings& settings, const Query& query,
                                std::optional<std::size_t> batch_rows, std::optional<Names> columns,
                                std::optional<Names> texts) {
    return read_history(
        settings, query,
        {.batch_rows = batch_rows, .columns = std::move(columns), .texts = std::move(texts)});
  });
  module.def("read_series", [](const HistorySettings& settings, const Query& query, Timestamp every,
                               table::Aggregate aggregate, Names names, std::size_t most_cells) {
    return read_series(settings, query,
                       {.every = every,
                        .aggregate = aggregate,
                        .names = std::move(names),
                        .most_cells = most_cells});
  });
  module.def("read_current", &read_current);
  module.def("read_older", &read_older);
  module.def("natural_key", [](std::string_view text) { return py::bytes(natural_key(text)); });
  module.def("read_into", &read_into);
  module.def("read_topics", &read_topics);
  module.def("reaches", &reaches);
}

}  // namespace fanhub::bindings
