#include "record/decoder.hpp"

#include <limits>
#include <utility>

#include "record/packed.hpp"
#include "record/payload.hpp"
#include "record/quote.hpp"
#include "record/rejection.hpp"

namespace fanhub {

static_assert(max_records <= std::numeric_limits<decltype(Packed::Head::index)>::max());

Decoder::Decoder(Layout layout)
    : layout_(std::move(layout)),
      plain_(layout_.topic_fields.size() == 1 && !layout_.payload_field && !layout_.records_field &&
             layout_.payload_format != PayloadFormat::json_fields),
      types_(layout_),
      splitter_(layout_) {}

Record& Decoder::plain_record(const Entry& entry, std::string_view stream, std::string_view topic) {
  arena_.clear();
  fields_.resize(entry.words.size() / 2);
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    fields_[i] = {
        .name = entry.words[2 * i], .value = entry.words[(2 * i) + 1], .kind = Kind::untyped};
  }
  types_.apply(fields_, arena_);
  return record_ = {.topic = topic,
                    .stream = stream,
                    .sender = {},
                    .id = entry.id(),
                    .fields = fields_,
                    .time_rule = layout_.time};
}

std::size_t Decoder::open(const Entry& entry, std::string_view stream) {
  arena_.clear();
  problem_.clear();
  record_ = {.topic = stream,
             .stream = stream,
             .sender = {},
             .id = entry.id(),
             .fields = {},
             .time_rule = layout_.time};
  if (entry.size > max_entry_bytes) problem_ = oversize_problem(entry.size);
  if (!problem_.empty() || !read_tree(entry)) return 0;
  if (auto limit = splitter_.split(entry, tree_.front(), beside_)) problem_ = std::move(*limit);
  return problem_.empty() ? splitter_.size() : 0;
}

bool Decoder::read_tree(const Entry& entry) {
  tree_.clear();
  beside_.clear();
  beside_typed_ = false;
  json_text_ = {};
  payload_problem_.clear();
  const auto payload = find_payload(entry, layout_);
  if (payload) {
    const auto problem = read_payload(payload->body, payload->format, json_, tree_, arena_);
    if (!problem) {
      record_.from_payload = true;
      found_payload_field_ |= payload->declared;
      if (tree_.front().kind == Kind::object && !layout_.is_binary()) json_text_ = json_.verbatim();
      add_flat(entry, payload->word, beside_);
      return true;
    }
    const bool rejects = payload->declared || problem->past_limit;
    (rejects ? problem_ : payload_problem_) =
        describe_bad_payload(payload->body, *problem, layout_);
    if (rejects) return false;
  }
  tree_.push_back({.name = {}, .value = {}, .kind = Kind::object});
  add_flat(entry, nullptr, tree_);
  tree_.front().descendants = static_cast<std::uint32_t>(tree_.size() - 1);
  return problem_.empty();
}

void Decoder::add_flat(const Entry& entry, const std::string_view* left_out,
                       std::vector<Field>& fields) {
  for (std::size_t i = 1; i < entry.words.size() && problem_.empty(); i += 2) {
    if (&entry.words[i] == left_out) continue;
    const Field field{.name = entry.words[i - 1], .value = entry.words[i], .kind = Kind::untyped};
    if (layout_.payload_format == PayloadFormat::json_fields) {
      const auto problem = json_.read(field, fields, arena_);
      if (!problem) continue;
      if (problem->past_limit) problem_ = describe_bad_payload(field.value, *problem, layout_);
    }
    fields.push_back(field);
  }
}

bool Decoder::select(std::size_t index) {
  const bool whole = splitter_.is_whole(tree_.front());
  if (!whole) splitter_.copy(index, fields_);
  record_.fields = whole ? inside(tree_.front()) : Fields(fields_);
  record_.json = whole ? json_text_ : std::string_view();
  record_.beside = beside_;
  record_.index = static_cast<std::uint32_t>(index);
  record_.last_of_entry = index + 1 == splitter_.size();

  topic_.clear();
  for (const std::string& path : layout_.topic_fields) {
    const auto part = topic_part(record_, path);
    if (!part) {
      if (problem_.empty()) problem_ = payload_problem_;
      if (problem_.empty()) problem_ = describe_missing_topic(record_, path, layout_);
      return false;
    }
    if (topic_.size() > 0) topic_.push_back('/');
    topic_.append(*part);
    record_.topic = topic_.view();
  }
  return true;
}

Record& Decoder::typed_record() {
  // A payload has types of its own, so unless some are declared it is neither copied nor changed.
  if (!record_.from_payload || types_.declared()) {
    if (record_.fields.data() != fields_.data())
      fields_.assign(record_.fields.begin(), record_.fields.end());
    if (types_.apply(fields_, arena_)) record_.json = {};
    record_.fields = fields_;
  }
  if (beside_.empty()) return record_;
  // The topics of the entry's other records must come from what was written.
  if (!std::exchange(beside_typed_, true)) types_.apply(typed_beside_ = beside_, arena_);
  record_.beside = typed_beside_;
  return record_;
}

std::vector<std::string> Decoder::unmet_options() const {
  std::vector<std::string> warnings;
  if (layout_.payload_field && !found_payload_field_) {
    warnings.push_back("payload_field=" + quote(*layout_.payload_field) +
                       " names no field of the entries");
  }
  if (layout_.records_field && !splitter_.has_found_records()) {
    warnings.push_back("records_field=" + quote(*layout_.records_field) +
                       " names no array of the payloads");
  }
  return warnings;
}

std::optional<std::string_view> Decoder::topic_part(const Record& record, std::string_view path) {
  resolver_.clear();
  for (const Fields fields : {record.fields, record.beside}) {
    const Field* const field = resolver_.find(fields, path);
    if (field == nullptr || field->value.empty() || field->kind == Kind::json) continue;
    return without_idle_fraction(*field);
  }
  return std::nullopt;
}

}  // namespace fanhub
