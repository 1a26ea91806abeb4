#include "record/splitter.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "record/tree_edit.hpp"

namespace fanhub {
namespace {

/// About what they take as JSON.
std::size_t text_bytes(Fields fields) {
  std::size_t bytes = 4 * fields.size();
  for (const Field& field : fields) bytes += field.name.size() + field.value.size();
  return bytes;
}

void append(std::vector<Field>& out, Fields fields) {
  out.insert(out.end(), fields.begin(), fields.end());
}

}  // namespace

Splitter::Splitter(const Layout& layout)
    : records_field_(layout.records_field),
      value_field_(layout.value_field),
      named_(layout.topic_fields) {
  named_.insert(named_.end(), {layout.time->options().field, layout.name_field, value_field_});
}

std::optional<std::string> Splitter::split(const Entry& entry, const Field& payload,
                                           Fields beside) {
  resolver_.clear();
  parts_.clear();
  envelopes_.clear();
  inherited_ = 0;
  for (const Field& value :
       Members(payload.kind == Kind::array ? inside(payload) : tree_of(payload))) {
    if (parts_.size() <= max_records) add(value);
  }
  if (parts_.size() > max_records) {
    return "it has more than the limit of " + std::to_string(max_records) + " records";
  }
  if (parts_.size() <= 1) return std::nullopt;
  std::size_t size = 0;
  for (const std::string_view word : entry.words) size += word.size();
  const std::size_t most = std::min(size * max_expansion, max_entry_bytes);
  if (inherited_ + (parts_.size() * text_bytes(beside)) <= most) return std::nullopt;
  return "its records together inherit more than the limit of " + std::to_string(max_expansion) +
         " times its size, or " + std::to_string(max_entry_bytes) + " bytes";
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
  found_records_ = true;
  const std::size_t bytes = text_bytes(Fields(envelopes_).subspan(begin));
  // Producers that convert from XML write an array of one as its element.
  for (const Field& element :
       Members(records->kind == Kind::array ? inside(*records) : tree_of(*records))) {
    parts_.push_back({.element = &element, .begin = begin, .end = envelopes_.size()});
    inherited_ += bytes;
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
    const Fields envelope = Fields(envelopes_).subspan(begin, end - begin);
    for (const std::string& name : named_) {
      const auto is_it = [&](std::string_view other) { return same_letters(name, other); };
      if (std::ranges::none_of(names_, is_it)) continue;
      for (const Field& field : Members(envelope)) {
        if (is_it(field.name)) names_.push_back(field.name);
      }
    }
    std::ranges::sort(names_);
    for (const Field& field : Members(envelope)) {
      if (!std::ranges::binary_search(names_, field.name)) append(fields, tree_of(field));
    }
  }
  append(fields, own);
  if (bare) fields[fields.size() - own.size()].name = value_field_;
}

}  // namespace fanhub
