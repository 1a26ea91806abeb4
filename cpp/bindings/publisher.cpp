#include <pybind11/stl.h>

#include <utility>

#include "bindings/values.hpp"
#include "runtime/publish_encoder.hpp"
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
    wake_waiters(std::move(held));
  }

  void release() {
    Lock held = lock();
    const std::vector<PyObject*> objects = std::exchange(objects_, {});
    held.unlock();
    for (PyObject* const object : objects) Py_DECREF(object);
  }

 private:
  [[nodiscard]] bool ready() const override { return !objects_.empty(); }

  std::vector<PyObject*> objects_;
};

/// Sends Python's records into a runtime. Reading a record may run Python code, and so let another
/// thread in; the shared encoder is used only after that, with the GIL held throughout.
class Publisher {
 public:
  explicit Publisher(std::shared_ptr<Runtime> runtime)
      : runtime_(std::move(runtime)), encoder_(runtime_->settings()) {}

  void add(PublishBatch& batch, py::handle record, std::optional<std::string_view> stream) {
    FieldReader reader;
    encoder_.add(batch, {.fields = reader.record(record)}, stream);
  }
  /// The answer is the list of ids.
  FuturePtr send(PublishBatch& batch) {
    if (batch.commands.count() > 0) {
      return runtime_->begin(
          [commands = std::move(batch.commands)](Engine& engine, const Promise& promise) mutable {
            engine.publish(std::move(commands), promise);
          });
    }
    runtime_->throw_if_failed();
    std::vector<std::string> ids;
    if (batch.entries > 0) ids = runtime_->settings().memory->add(batch.additions);
    // A publisher waits now and then for the I/O thread, so that it cannot get far ahead of it.
    constexpr std::size_t most_ahead = std::size_t{1} << 20;
    constexpr std::size_t entry_bytes = 256;
    ahead_ += batch.bytes + (batch.entries * entry_bytes);
    if (ahead_ > most_ahead) {
      ahead_ = 0;
      return runtime_->ask([ids = std::move(ids)](Engine& /*engine*/) { return ids; });
    }
    FuturePtr answer = make_fork_safe<Future>();
    answer->succeed(std::move(ids));
    return answer;
  }

  FuturePtr publish(py::handle topic, py::handle data, std::optional<std::string_view> stream) {
    FieldReader reader;
    const Field name = reader.topic(topic);
    PublishBatch batch;
    encoder_.add(batch, {.topic = name, .fields = reader.record(data)}, stream);
    return send(batch);
  }

  /// Does nothing, and returns nothing, if the inbox is full.
  std::optional<std::size_t> dispatch(py::handle topic, py::handle data,
                                      std::optional<std::string_view> sender, py::handle context) {
    if (!inbox_->wait({})) return std::nullopt;
    FieldReader reader;
    const std::string_view name = reader.topic(topic).value;
    LocalBatch& local_batch = encoder_.local_batch(name, reader.record(data), sender.value_or(""));
    const std::size_t reached = runtime_->count_subscribers(name, local_batch.sender);
    if (reached == 0 && !runtime_->settings().hub.retain) return 0;
    if (!context.is_none()) local_batch.contexts.front() = keep(context);
    runtime_->dispatch(local_batch);
    local_batch.contexts.clear();
    return reached;
  }

  [[nodiscard]] std::size_t count_subscribers(py::handle topic) const {
    FieldReader reader;
    return runtime_->count_subscribers(reader.topic(topic).value, {});
  }

  [[nodiscard]] std::shared_ptr<Discards> discards() const { return discards_; }

 private:
  [[nodiscard]] Context keep(py::handle object) const {
    return {object.inc_ref().ptr(), [discards = discards_, born = ForkGuard()](PyObject* kept) {
              if (born.same_process()) discards->add(kept);
            }};
  }

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Inbox> inbox_ = runtime_->inbox();
  std::shared_ptr<Discards> discards_ = make_fork_safe<Discards>();
  PublishEncoder encoder_;
  /// About how many bytes have been added to `memory://` since the last wait.
  std::size_t ahead_ = 0;
};

}  // namespace

void register_publisher(py::module_& module) {
  py::class_<Discards, Signal, std::shared_ptr<Discards>>(module, "Discards")
      .def("release", &Discards::release);
  py::class_<PublishBatch>(module, "PublishBatch")
      .def(py::init())
      .def_readwrite("ms", &PublishBatch::ms)
      .def("__len__", [](const PublishBatch& batch) { return batch.entries; });
  py::class_<Publisher>(module, "Publisher")
      .def(py::init<std::shared_ptr<Runtime>>())
      .def("add", &Publisher::add)
      .def("send", &Publisher::send)
      .def("publish", &Publisher::publish)
      .def("dispatch", &Publisher::dispatch)
      .def("count_subscribers", &Publisher::count_subscribers)
      .def_property_readonly("discards", &Publisher::discards);
}

}  // namespace fanhub::bindings
