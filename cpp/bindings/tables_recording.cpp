#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <deque>
#include <tuple>

#include "base/text.hpp"
#include "bindings/tables.hpp"
#include "runtime/publish_encoder.hpp"
#include "table/column.hpp"
#include "table/row_reader.hpp"

namespace fanhub::bindings {
namespace {

using namespace table;

/// Reads the column of this name as a hub would. Null where it has no time that is believed.
std::shared_ptr<Array> parse_times(const Layout& layout, const std::string& name,
                                   py::handle array) {
  const OwnedCells texts = import_cells(array);
  const TimeRule& rule = layout.time->for_field(name);
  return without_gil([&] {
    Column times("time", Type::timestamp);
    const Timestamp arrival = fanhub::now();
    Arena arena;
    for (std::size_t row = 0; row < texts.size(); ++row) {
      arena.clear();
      const auto time = rule.read(texts.text(row, arena).value_or(""), arrival).time;
      if (time) times.put_word(row, *time);
    }
    return times.take(texts.size());
  });
}

/// Nanoseconds since 1970, given as text, in the layout's format.
std::shared_ptr<Array> write_times(const Layout& layout, py::handle array) {
  const OwnedCells times = import_cells(array);
  return without_gil([&] {
    Column texts("time");
    texts.keep_as_written();
    const Kind kind = !layout.time->options().format.contains('%') ? Kind::untyped : Kind::text;
    Arena arena;
    for (std::size_t row = 0; row < times.size(); ++row) {
      const auto time = parse_number<Timestamp>(times.text(row, arena).value_or(""));
      if (time) texts.put(row, layout.time->write(*time), kind);
    }
    return texts.take(times.size());
  });
}

/// Rows to publish: a field for each value that is not null.
class Recording {
 public:
  /// A column's Provenance, and then its kind and its cells.
  using Given = std::tuple<std::vector<std::string>, bool, bool, Kind, py::object>;

  /// `topics` is None if the fields hold them.
  Recording(const Settings& settings, const std::vector<Given>& columns, py::handle topics,
            std::optional<std::string> stream, bool as_payloads)
      : encoder_(settings), stream_(std::move(stream)), as_payloads_(as_payloads) {
    for (const auto& [steps, beside, has_json, kind, array] : columns) {
      rows_.add_column({.steps = steps, .beside = beside, .has_json = has_json}, kind,
                       columns_.emplace_back(import_cells(array)));
    }
    if (!topics.is_none()) topics_ = import_cells(topics);
  }

  /// Adds rows from `first` on, and stops early if they are large. Returns the next row.
  std::size_t compose(PublishBatch& batch, std::size_t first, std::size_t end) {
    constexpr std::size_t most_bytes = std::size_t{1} << 20;
    return without_gil([&] {
      std::size_t row = first;
      while (row < end && batch.bytes < most_bytes) {
        try {
          add(batch, row);
        } catch (const Error& error) {
          throw Error(error.fault(), "row " + std::to_string(row) + ": " + error.what());
        }
        ++row;
      }
      return row;
    });
  }

 private:
  void add(PublishBatch& batch, std::size_t row) {
    arena_.clear();
    const auto [fields, beside] = rows_.read(row);
    std::optional<Field> topic;
    if (topics_) topic = Field{.name = {}, .value = topics_->text(row, arena_).value_or("")};
    encoder_.add(batch,
                 {.topic = topic,
                  .fields = fields,
                  .beside = beside,
                  .as_payload = as_payloads_,
                  .is_one_record = as_payloads_},
                 stream_);
  }

  PublishEncoder encoder_;
  std::optional<std::string> stream_;
  bool as_payloads_;
  std::deque<OwnedCells> columns_;
  RowReader rows_;
  std::optional<OwnedCells> topics_;
  Arena arena_;
};

}  // namespace

void register_recording(py::module_& module) {
  py::native_enum<Kind>(module, "Kind", "enum.Enum")
      .value("text", Kind::text)
      .value("integer", Kind::integer)
      .value("real", Kind::real)
      .value("boolean", Kind::boolean)
      .value("json", Kind::json)
      .finalize();
  py::class_<Recording>(module, "Recording")
      .def(py::init<const Settings&, const std::vector<Recording::Given>&, py::handle,
                    std::optional<std::string>, bool>())
      .def("compose", &Recording::compose);
  module.def("parse_times", &parse_times);
  module.def("write_times", &write_times);
}

}  // namespace fanhub::bindings
