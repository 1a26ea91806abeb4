#include "bindings/queue_values.hpp"

#include <bit>
#include <string>

#include "bindings/event.hpp"
#include "bindings/values.hpp"
#include "queue/key.hpp"

namespace fanhub::bindings {
namespace {

using queue::KeyPart;
using Tag = KeyPart::Tag;

constexpr int max_key_depth = 16;

void write_integer(Bytes& out, PyObject* number) {
  int overflow = 0;
  const std::int64_t small = PyLong_AsLongLongAndOverflow(number, &overflow);
  if (overflow == 0) {
    KeyPart::write(out, Tag::integer, small);
  } else {
    KeyPart::write(out, Tag::big_integer, std::string(py::str(owned(PyNumber_ToBase(number, 10)))));
  }
}

py::object take_key(std::string_view& key) {
  const KeyPart part = KeyPart::take(key);
  switch (part.tag) {
    case Tag::integer:
      return py::int_(part.number);
    case Tag::text:
      return to_python_cached(part.bytes);
    case Tag::bytes:
      return py::bytes(part.bytes);
    case Tag::big_integer:
      return to_python(Field{.name = {}, .value = part.bytes, .kind = Kind::integer});
    case Tag::real:
      return to_python(Field{.name = {}, .value = part.bytes, .kind = Kind::real});
    case Tag::none:
      return py::none();
    case Tag::tuple:
      break;
  }
  py::tuple elements(part.number);
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = take_key(key);
  return elements;
}

}  // namespace

void write_key(Bytes& out, PyObject* key, int depth) {
  if (PyUnicode_Check(key)) {
    Py_ssize_t size = 0;
    const char* const text = PyUnicode_AsUTF8AndSize(key, &size);
    if (text == nullptr)
      throw Error(Fault::invalid_value, py::str(py::error_already_set().value()));
    KeyPart::write(out, Tag::text, {text, static_cast<std::size_t>(size)});
  } else if (PyLong_Check(key) && !PyBool_Check(key)) {
    write_integer(out, key);
  } else if (PyBytes_Check(key)) {
    KeyPart::write(out, Tag::bytes, bytes_in(key));
  } else if (PyTuple_Check(key)) {
    if (depth == max_key_depth)
      throw Error(Fault::invalid_value, "a key may nest 16 tuples at most");
    KeyPart::write(out, Tag::tuple, PyTuple_GET_SIZE(key));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key); ++i) {
      write_key(out, PyTuple_GET_ITEM(key, i), depth + 1);
    }
  } else if (!PyBool_Check(key) && PyIndex_Check(key) != 0) {
    write_integer(out, owned(PyNumber_Index(key)).ptr());
  } else {
    throw Error(Fault::invalid_type,
                std::string("a key is a str, an int, bytes or a tuple of them, not ") +
                    Py_TYPE(key)->tp_name);
  }
}

py::object key_to_python(std::string_view key) { return take_key(key); }

ValueCopy::ValueCopy(const queue::Value& value) {
  if (const auto* const opaque = std::get_if<queue::Opaque>(&value)) {
    copy_.emplace<py::object>(py::reinterpret_borrow<py::object>(static_cast<PyObject*>(*opaque)));
  } else if (const auto* const whole = std::get_if<std::int64_t>(&value)) {
    copy_.emplace<std::int64_t>(*whole);
  } else if (const auto* const real = std::get_if<double>(&value)) {
    copy_.emplace<double>(*real);
  } else if (const queue::Delivery* const delivery = delivery_in(value)) {
    copy_.emplace<std::string_view>(delivery->bytes);
  }
}

void ValueCopy::detach() {
  if (const auto* const view = std::get_if<std::string_view>(&copy_)) copy_ = std::string(*view);
}

py::object ValueCopy::to_python() const {
  if (const auto* const object = std::get_if<py::object>(&copy_)) return *object;
  if (const auto* const view = std::get_if<std::string_view>(&copy_))
    return make_event(*view, nullptr);
  if (const auto* const bytes = std::get_if<std::string>(&copy_))
    return make_event(*bytes, nullptr);
  if (const auto* const whole = std::get_if<std::int64_t>(&copy_)) return py::int_(*whole);
  if (const auto* const real = std::get_if<double>(&copy_)) return py::float_(*real);
  return {};
}

bool ValueCopy::matches(const queue::Value& value) const {
  const ValueCopy other(value);
  if (copy_.index() != other.copy_.index()) return false;
  if (const auto* const object = std::get_if<py::object>(&copy_)) {
    return object->is(std::get<py::object>(other.copy_));
  }
  if (const auto* const whole = std::get_if<std::int64_t>(&copy_)) {
    return *whole == std::get<std::int64_t>(other.copy_);
  }
  const auto* const real = std::get_if<double>(&copy_);
  return real == nullptr || std::bit_cast<std::uint64_t>(*real) ==
                                std::bit_cast<std::uint64_t>(std::get<double>(other.copy_));
}

}  // namespace fanhub::bindings
