#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <tuple>

#include "bindings/tables.hpp"
#include "record/timestamp.hpp"
#include "runtime/publish_encoder.hpp"
#include "table/arrow.hpp"
#include "table/column.hpp"

namespace fanhub::bindings {
namespace {

using namespace table;

// Arrow's PyCapsule interface fixes these.
constexpr const char* schema_name = "arrow_schema";
constexpr const char* array_name = "arrow_array";

template <class Exported>
py::capsule capsule_of(const Exported& exported, const char* name) {
  return {std::make_unique<Exported>(exported).release(), name, [](void* pointer) {
            const std::unique_ptr<Exported> held(static_cast<Exported*>(pointer));
            // A consumer that has taken it over has left this null.
            if (held->release != nullptr) held->release(held.get());
          }};
}

py::tuple export_capsules(const std::shared_ptr<Array>& array, py::handle /*requested_schema*/) {
  return py::make_tuple(capsule_of(export_type(array->type), schema_name),
                        capsule_of(export_array(array), array_name));
}

/// The cells of anything with `__arrow_c_array__`, and the capsules that keep them.
struct Imported {
  explicit Imported(py::handle array)
      : capsules(array.attr("__arrow_c_array__")()),
        cells(content<ArrowSchema>(0, schema_name), content<ArrowArray>(1, array_name)) {}

  template <class Content>
  const Content& content(std::size_t index, const char* name) const {
    const void* const pointer = PyCapsule_GetPointer(capsules[index].ptr(), name);
    if (pointer == nullptr) throw py::error_already_set();
    return *static_cast<const Content*>(pointer);
  }

  py::tuple capsules;
  Cells cells;
};

/// Null where the text is no time.
std::shared_ptr<Array> parse_times(py::handle array) {
  const Imported texts(array);
  return without_gil([&] {
    Column times("time", Type::timestamp);
    Arena arena;
    for (std::size_t row = 0; row < texts.cells.size(); ++row) {
      arena.clear();
      const auto stamp = parse_time(texts.cells.text(row, arena).value_or(""));
      if (stamp) times.put_word(row, stamp->timestamp);
    }
    return times.take(texts.cells.size());
  });
}

/// Rows to publish: a field for each value that is not null.
class Recording {
 public:
  using Given = std::tuple<std::string, Kind, py::object>;

  /// `topics` is None if the fields hold them.
  Recording(const Settings& settings, const std::vector<Given>& columns, py::handle topics,
            std::optional<std::string> stream)
      : encoder_(settings), stream_(std::move(stream)) {
    for (const auto& [name, kind, array] : columns) {
      columns_.push_back({.name = name, .kind = kind, .values = Imported(array)});
    }
    if (!topics.is_none()) topics_.emplace(topics);
  }

  /// Adds rows from `first` on, and stops early if they are large. Returns the next row.
  std::size_t compose(PublishBatch& batch, std::size_t first, std::size_t end) {
    constexpr std::size_t most_bytes = std::size_t{1} << 20;
    return without_gil([&] {
      std::size_t row = first;
      while (row < end &&
             batch.commands.bytes().size() + batch.local_batch.records.size() < most_bytes) {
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
  struct FieldColumn {
    std::string name;
    Kind kind;
    Imported values;
  };

  void add(PublishBatch& batch, std::size_t row) {
    arena_.clear();
    fields_.clear();
    for (const FieldColumn& column : columns_) {
      if (const auto text = column.values.cells.text(row, arena_)) {
        fields_.push_back({.name = column.name, .value = *text, .kind = column.kind});
      }
    }
    std::optional<Field> topic;
    if (topics_) topic = Field{.name = {}, .value = topics_->cells.text(row, arena_).value_or("")};
    encoder_.add(batch, topic, fields_, stream_);
  }

  PublishEncoder encoder_;
  std::optional<std::string> stream_;
  std::vector<FieldColumn> columns_;
  std::optional<Imported> topics_;
  Arena arena_;
  std::vector<Field> fields_;
};

}  // namespace

void register_arrays(py::module_& module) {
  py::class_<Array, std::shared_ptr<Array>>(module, "Array")
      .def_property_readonly("name", [](const Array& self) { return py::bytes(self.name); })
      .def_readonly("wide", &Array::wide)
      .def("__arrow_c_array__", &export_capsules, py::arg("requested_schema") = py::none());
  py::class_<Table>(module, "Table")
      .def_readonly("own", &Table::own)
      .def_readonly("fields", &Table::fields)
      .def_property_readonly("warnings", [](const Table& self) {
        py::list warnings;
        for (const std::string& text : self.warnings) warnings.append(lossy_text(text));
        return warnings;
      });

  py::native_enum<Kind>(module, "Kind", "enum.Enum")
      .value("text", Kind::text)
      .value("integer", Kind::integer)
      .value("real", Kind::real)
      .value("boolean", Kind::boolean)
      .value("json", Kind::json)
      .finalize();
  py::class_<Recording>(module, "Recording")
      .def(py::init<const Settings&, const std::vector<Recording::Given>&, py::handle,
                    std::optional<std::string>>())
      .def("compose", &Recording::compose);
  module.def("parse_times", &parse_times);
}

}  // namespace fanhub::bindings
