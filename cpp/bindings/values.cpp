#include "bindings/values.hpp"

#include <array>
#include <functional>
#include <string>

#include "base/text.hpp"
#include "record/json_mend.hpp"
#include "record/numbers.hpp"

namespace fanhub::bindings {
namespace {

/// Calls a function of fanhub._values.
py::object call_helper(const char* name, py::handle argument) {
  static PyObject* module = nullptr;
  if (module == nullptr) module = owned(PyImport_ImportModule("fanhub._values")).release().ptr();
  return owned(PyObject_CallMethod(module, name, "(O)", argument.ptr()));
}

std::string type_name(py::handle object) { return Py_TYPE(object.ptr())->tp_name; }

bool is_text(py::handle object) {
  return PyUnicode_Check(object.ptr()) || PyBytes_Check(object.ptr());
}

}  // namespace

py::object to_python(std::string_view text) {
  PyObject* const decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), nullptr);
  if (decoded != nullptr || PyErr_ExceptionMatches(PyExc_UnicodeDecodeError) == 0) {
    return owned(decoded);
  }
  PyErr_Clear();
  return owned(PyBytes_FromStringAndSize(text.data(), std::ssize(text)));
}

py::object to_python_cached(std::string_view text) {
  constexpr std::size_t longest = 64;
  // Only ASCII strings, whose characters are their bytes. Guarded by the GIL, and never released.
  static std::array<PyObject*, 1024> cache{};
  PyObject*& slot = cache[std::hash<std::string_view>()(text) % cache.size()];
  if (slot != nullptr &&
      text == std::string_view(static_cast<const char*>(PyUnicode_DATA(slot)),
                               static_cast<std::size_t>(PyUnicode_GET_LENGTH(slot)))) {
    return py::reinterpret_borrow<py::object>(slot);
  }
  py::object made = to_python(text);
  if (text.size() <= longest && PyUnicode_Check(made.ptr()) && PyUnicode_IS_ASCII(made.ptr())) {
    Py_XSETREF(slot, made.inc_ref().ptr());
  }
  return made;
}

py::object to_python(const Field& field) {
  switch (field.kind) {
    case Kind::integer:
      if (const auto small = parse_number<long long>(field.value)) {
        return owned(PyLong_FromLongLong(*small));
      }
      return owned(PyLong_FromString(std::string(field.value).c_str(), nullptr, 10));
    case Kind::real:
      if (const auto number = parse_real(field.value)) return owned(PyFloat_FromDouble(*number));
      // Beyond a double's range.
      return owned(PyFloat_FromString(to_python(field.value).ptr()));
    case Kind::boolean:
      return py::bool_(field.value == true_text);
    case Kind::null:
      return py::none();
    case Kind::json:
      return call_helper("from_json", to_python(field.value));
    case Kind::object:
      return to_dict(inside(field));
    case Kind::array: {
      py::list elements;
      for (const Field& element : Members(inside(field))) elements.append(to_python(element));
      return elements;
    }
    default:
      return to_python(field.value);
  }
}

py::object to_dict(Fields fields) {
  py::object dict = owned(PyDict_New());
  for (const Field& field : Members(fields)) {
    if (PyDict_SetItem(dict.ptr(), to_python_cached(field.name).ptr(), to_python(field).ptr()) < 0)
      throw py::error_already_set();
  }
  return dict;
}

Field FieldReader::topic(py::handle topic) {
  if (is_text(topic)) {
    const std::string_view name = text(topic);
    if (name.empty()) throw Error(Fault::invalid_value, "a topic cannot be empty");
    return {.name = {}, .value = name};
  }
  if (PyBool_Check(topic.ptr()) || PyIndex_Check(topic.ptr()) == 0) {
    throw Error(Fault::invalid_type, "a topic is a str or an integer, not " + type_name(topic));
  }
  return {.name = {}, .value = integer(owned(PyNumber_Index(topic.ptr()))), .kind = Kind::integer};
}

std::vector<Field>& FieldReader::record(py::handle mapping) {
  const py::object dict = PyDict_CheckExact(mapping.ptr())
                              ? py::reinterpret_borrow<py::object>(mapping)
                              : call_helper("to_dict", mapping);
  fields_.clear();
  fields_.reserve(static_cast<std::size_t>(PyDict_Size(dict.ptr())));
  borrowed_.reserve(2 * fields_.capacity() + 1);
  PyObject* key = nullptr;
  PyObject* item = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict.ptr(), &at, &key, &item) != 0;) {
    if (!is_text(key)) {
      throw Error(Fault::invalid_type, "a field's name is a str, not " + type_name(key));
    }
    fields_.push_back(value(item, text(key)));
  }
  return fields_;
}

Field FieldReader::value(py::handle value, std::string_view name) {
  PyObject* const object = value.ptr();
  const auto field = [name](std::string_view text, Kind kind) {
    return Field{.name = name, .value = text, .kind = kind};
  };
  if (is_text(value)) return field(text(value), Kind::text);
  if (PyBool_Check(object)) return field(object == Py_True ? true_text : false_text, Kind::boolean);
  if (PyLong_Check(object)) return field(integer(value), Kind::integer);
  if (PyFloat_Check(object)) return field(real_text(PyFloat_AsDouble(object), arena_), Kind::real);
  if (value.is_none()) return field({}, Kind::null);
  return unusual_value(value, name);
}

Field FieldReader::unusual_value(py::handle value, std::string_view name) {
  const py::tuple plain = call_helper("to_plain", py::make_tuple(to_python(name), value));
  if (!plain[0].cast<bool>()) return this->value(plain[1], name);
  const std::string json = mend_json(text(plain[1]));
  return {.name = name, .value = arena_.keep(json), .kind = Kind::json};
}

std::string_view FieldReader::text(py::handle text) {
  borrowed_.push_back(py::reinterpret_borrow<py::object>(text));
  if (PyBytes_Check(text.ptr())) return bytes_in(text.ptr());
  Py_ssize_t size = 0;
  const char* const utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (utf8 == nullptr) {
    throw Error(Fault::invalid_value, py::str(py::error_already_set().value()));
  }
  return {utf8, static_cast<std::size_t>(size)};
}

std::string_view FieldReader::integer(py::handle number) {
  int overflow = 0;
  const long long small = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow != 0) return text(owned(PyNumber_ToBase(number.ptr(), 10)));
  std::array<char, 24> digits{};
  return arena_.keep({digits.data(), std::to_chars(digits.begin(), digits.end(), small).ptr});
}

}  // namespace fanhub::bindings
