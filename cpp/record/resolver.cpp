#include "record/resolver.hpp"

#include "base/text.hpp"
#include "record/json_writer.hpp"

namespace fanhub {

std::optional<Field> Resolver::value(const Record& record, std::string_view path,
                                     LetterCase letters) {
  const Field* const found = find(record, path, letters);
  if (found == nullptr) return std::nullopt;
  used_ |= found->is_container();
  return as_scalar(*found, arena_);
}

const Field* Resolver::open(const Field& field) {
  if (field.is_container()) return &field;
  const std::string_view text = trim_json(field.value);
  if (!text.starts_with('{') && !text.starts_with('[')) return nullptr;
  // Several paths often lead into one text, which must not be read again for each.
  const auto is_same = [](std::string_view a, std::string_view b) {
    return a.data() == b.data() && a.size() == b.size();
  };
  if (opened_.empty() || !is_same(field.value, last_opened_.value) ||
      !is_same(field.name, last_opened_.name)) {
    used_ = true;
    last_opened_ = field;
    if (json_.read(field, opened_.emplace_back(), arena_)) opened_.back().clear();
  }
  return opened_.back().empty() ? nullptr : opened_.back().data();
}

const Field* Resolver::search(Fields fields, std::string_view path, LetterCase letters) {
  const bool dotted = path.contains('.');
  const Field* const exact =
      dotted ? descend(fields, Kind::object, path, LetterCase::exact) : nullptr;
  if (exact != nullptr || letters == LetterCase::exact) return exact;
  return descend(fields, Kind::object, path, letters);
}

const Field* Resolver::descend(Fields fields, Kind container, std::string_view path,
                               LetterCase letters) {
  const std::string_view first_step = path.substr(0, container == Kind::array ? path.find('.') : 0);
  const auto wanted_index = parse_number<std::size_t>(first_step);
  const Field* best = nullptr;
  std::size_t longest = 0;
  std::size_t index = 0;
  for (const Field& member : Members(fields)) {
    if (container == Kind::array && index++ != wanted_index) continue;
    const std::string_view name = container == Kind::array ? first_step : member.name;
    const bool whole = name.size() == path.size();
    if (name.size() < longest || name.size() > path.size()) continue;
    if (!whole && path[name.size()] != '.') continue;
    const std::string_view step = path.substr(0, name.size());
    if (letters == LetterCase::exact ? step != name : !same_letters(step, name)) continue;

    const Field* found = whole ? &member : open(member);
    if (!whole && found != nullptr) {
      found = descend(inside(*found), found->kind, path.substr(name.size() + 1), letters);
    }
    if (found == nullptr) continue;
    best = found;
    longest = name.size();
  }
  return best;
}

void Resolver::release() {
  used_ = false;
  opened_.clear();
  arena_.clear();
}

}  // namespace fanhub
