#include <pybind11/stl.h>

#include <utility>

#include "bindings/values.hpp"
#include "runtime/runtime.hpp"

namespace fanhub::bindings {
namespace {

/// Python objects that the core has let go of, on any thread. One with the GIL releases them.
class Discards final : public Signal {
 public:
  ~Discards() override {
    if (PyGILState_Check() != 0) release();
  }

  void add(PyObject* object) {
    Lock held = lock();
    objects_.push_back(object);
    announce(std::move(held));
  }

  void release() {
    Lock held = lock();
    const std::vector<PyObject*> objects = std::exchange(objects_, {});
    held.unlock();
    for (PyObject* const object : objects) or_sleep_at_exit([object] { Py_DECREF(object); });
  }

 private:
  [[nodiscard]] bool ready() const override { return !objects_.empty(); }

  std::vector<PyObject*> objects_;
};

/// Sends Python's records into a runtime. Reading a record may run Python code, and so let another
/// thread in; the shared composer is used only after that, with the GIL held throughout.
class Publisher {
 public:
  explicit Publisher(std::shared_ptr<Runtime> runtime)
      : runtime_(std::move(runtime)), composer_(runtime_->settings()) {}

  void add(Draft& draft, py::handle record, std::optional<std::string_view> stream) {
    FieldReader reader;
    composer_.add(draft, std::nullopt, reader.record(record), stream);
  }

  /// Returns null if there is nothing for Redis to answer.
  Runtime::Answer send(Draft& draft) {
    if (draft.commands.count() > 0) return runtime_->publish(std::move(draft.commands));
    runtime_->dispatch(draft.parcel);
    return nullptr;
  }

  Runtime::Answer publish(py::handle topic, py::handle data,
                          std::optional<std::string_view> stream) {
    FieldReader reader;
    const Field name = reader.topic(topic);
    Draft draft;
    composer_.add(draft, name, reader.record(data), stream);
    return send(draft);
  }

  /// Does nothing, and returns nothing, if the inbox is full.
  std::optional<std::size_t> dispatch(py::handle topic, py::handle data,
                                      std::optional<std::string_view> sender, py::handle context) {
    if (!inbox_->wait({})) return std::nullopt;
    FieldReader reader;
    const std::string_view name = reader.topic(topic).value;
    Parcel& parcel = composer_.parcel(name, reader.record(data), sender.value_or(""));
    const std::size_t reached = runtime_->reach(name, parcel.sender);
    if (reached == 0 && !runtime_->settings().hub.retain) return 0;
    if (!context.is_none()) parcel.contexts.front() = keep(context);
    runtime_->dispatch(parcel);
    parcel.contexts.clear();
    return reached;
  }

  [[nodiscard]] std::size_t reach(py::handle topic) const {
    FieldReader reader;
    return runtime_->reach(reader.topic(topic).value, {});
  }

  [[nodiscard]] std::shared_ptr<Discards> discards() const { return discards_; }

 private:
  [[nodiscard]] Context keep(py::handle object) const {
    return {object.inc_ref().ptr(), [discards = discards_, born = Birthplace()](PyObject* kept) {
              if (born.here()) discards->add(kept);
            }};
  }

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Inbox> inbox_ = runtime_->inbox();
  std::shared_ptr<Discards> discards_ = make_fork_safe<Discards>();
  Composer composer_;
};

}  // namespace

void register_publisher(py::module_& module) {
  py::class_<Discards, Signal, std::shared_ptr<Discards>>(module, "Discards")
      .def("release", &Discards::release);
  py::class_<Draft>(module, "Draft").def(py::init()).def("__len__", [](const Draft& draft) {
    return draft.commands.count() + draft.parcel.contexts.size();
  });
  py::class_<Publisher>(module, "Publisher")
      .def(py::init<std::shared_ptr<Runtime>>())
      .def("add", &Publisher::add)
      .def("send", &Publisher::send)
      .def("publish", &Publisher::publish)
      .def("dispatch", &Publisher::dispatch)
      .def("reach", &Publisher::reach)
      .def_property_readonly("discards", &Publisher::discards);
}

}  // namespace fanhub::bindings
