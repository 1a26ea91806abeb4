#include "record/splitter.hpp"

#include <algorithm>

#include "record/tree_edit.hpp"

namespace fanhub {
namespace {

std::size_t text_bytes(Fields fields) {
  std::size_t bytes = 0;
  for (const Field& field : fields) bytes += field.name.size() + field.value.size();
  return bytes;
}

void append(std::vector<Field>& out, Fields fields) {
  out.insert(out.end(), fields.begin(), fields.end());
}

}  // namespace

std::optional<std::string> Splitter::split(const Field& payload, Fields beside) {
  resolver_.clear();
  parts_.clear();
  envelopes_.clear();
  inherited_values_ = inherited_bytes_ = 0;
  for (const Field& value :
       Members(payload.kind == Kind::array ? inside(payload) : tree_of(payload))) {
    if (parts_.size() <= max_records) add(value);
  }
  if (parts_.size() > max_records) {
    return "it has more than the limit of " + std::to_string(max_records) + " records";
  }
  if (parts_.size() > 1 &&
      (inherited_values_ + (parts_.size() * beside.size()) > max_values ||
       inherited_bytes_ + (parts_.size() * text_bytes(beside)) > max_entry_bytes)) {
    return "its records together inherit more than the limit of " + std::to_string(max_values) +
           " values or " + std::to_string(max_entry_bytes) + " bytes";
  }
  return std::nullopt;
}

void Splitter::add(const Field& value) {
  const Field* const named = records_field_ && value.kind == Kind::object
                                 ? resolver_.find(inside(value), *records_field_)
                                 : nullptr;
  const Field* const records = named != nullptr ? resolver_.open(*named) : nullptr;
  if (records == nullptr) {
    parts_.push_back({.element = &value});
    return;
  }
  const std::size_t begin = envelopes_.size();
  // An array that lies deeper inside a field's text stays in the envelope.
  if (index_in(inside(value), named)) {
    copy_without(inside(value), *named, envelopes_);
  } else {
    append(envelopes_, inside(value));
  }
  const Fields envelope = Fields(envelopes_).subspan(begin);
  const std::size_t bytes = text_bytes(envelope);
  // Producers that convert from XML write an array of one as its element.
  for (const Field& element :
       Members(records->kind == Kind::array ? inside(*records) : tree_of(*records))) {
    parts_.push_back({.element = &element, .begin = begin, .end = envelopes_.size()});
    inherited_values_ += envelope.size();
    inherited_bytes_ += bytes;
  }
}

void Splitter::copy(std::size_t index, std::vector<Field>& fields) {
  const auto& [element, begin, end] = parts_[index];
  const bool bare = element->kind != Kind::object;
  const Fields own = bare ? tree_of(*element) : inside(*element);
  fields.clear();
  if (begin != end) {
    names_.clear();
    for (const Field& field : Members(own))
      names_.push_back(bare ? std::string_view(value_field_) : field.name);
    std::ranges::sort(names_);
    for (const Field& field : Members(Fields(envelopes_).subspan(begin, end - begin))) {
      if (!std::ranges::binary_search(names_, field.name)) append(fields, tree_of(field));
    }
  }
  append(fields, own);
  if (bare) fields[fields.size() - own.size()].name = value_field_;
}

}  // namespace fanhub
