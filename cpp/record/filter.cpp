#include "record/filter.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/key.hpp"
#include "record/numbers.hpp"
#include "record/quote.hpp"
#include "record/record_time.hpp"
#include "record/resolver.hpp"
#include "record/types.hpp"

namespace fanhub {
namespace {

constexpr std::size_t max_filter_bytes = std::size_t{16} << 10;
constexpr std::size_t max_filter_fields = 32;
// In a filter, this stands for the record's time, unless it has such a field.
constexpr std::string_view time_key = "time";

[[noreturn]] void refuse_filter(const std::string& why) {
  throw Error(Fault::invalid_value, "where " + why);
}

}  // namespace

namespace conditions {

/// A number. Integers that a double would round also have their digits.
struct Quantity {
  static std::optional<Quantity> of(std::string_view text) {
    const auto real = parse_measurement(text);
    if (!real) return std::nullopt;
    return Quantity{.real = *real, .digits = std::string(is_rounded(*real, text) ? text : "")};
  }

  std::partial_ordering operator<=>(const Quantity& other) const {
    if (real != other.real || digits.empty() || other.digits.empty()) return real <=> other.real;
    const std::pair own(digits.size(), std::string_view(digits));
    const std::pair theirs(other.digits.size(), std::string_view(other.digits));
    return real < 0 ? theirs <=> own : own <=> theirs;
  }

  double real;
  std::string digits;
};

bool is_null(const Field& field) {
  return field.kind == Kind::null || (field.kind == Kind::untyped && field.value.empty());
}

/// The values that a field may have, or may not.
class ValueSet {
 public:
  ValueSet(const nlohmann::json& given, const std::string& path) {
    if (given.is_array()) {
      for (const nlohmann::json& value : given) add(value, path);
    } else {
      add(given, path);
    }
    std::ranges::sort(numbers_, {}, &Quantity::real);
    std::ranges::sort(texts_);
  }

  [[nodiscard]] bool contains(const Field& field) const {
    if (field.kind == Kind::null || (has_null_ && is_null(field))) return has_null_;
    if (field.is_container()) return false;
    if (std::ranges::binary_search(texts_, cell_text(field.value, field.kind), std::less<>())) {
      return true;
    }
    if (has_true_ || has_false_) {
      Arena unused;
      const auto truth = convert(field.value, Kind::boolean, unused);
      if (truth && (*truth == true_text ? has_true_ : has_false_)) return true;
    }
    const auto number = numbers_.empty() ? std::nullopt : Quantity::of(field.value);
    return number && !std::isnan(number->real) &&
           std::ranges::any_of(
               std::ranges::equal_range(numbers_, number->real, {}, &Quantity::real),
               [&](const Quantity& each) { return std::is_eq(each <=> *number); });
  }

 private:
  void add(const nlohmann::json& value, const std::string& path) {
    if (value.is_structured()) {
      refuse_filter("compares " + quote(path) + " with an " + value.type_name() +
                    "; a value is a number, a string, a boolean or null");
    }
    has_null_ |= value.is_null();
    if (value.is_boolean()) (value.get<bool>() ? has_true_ : has_false_) = true;
    if (value.is_string()) texts_.push_back(value.get<std::string>());
    if (auto number = value.is_number() ? Quantity::of(value.dump()) : std::nullopt)
      numbers_.push_back(std::move(*number));
  }

  std::vector<Quantity> numbers_;
  std::vector<std::string> texts_;
  bool has_true_ = false;
  bool has_false_ = false;
  bool has_null_ = false;
};

/// One of `lt`, `le`, `gt` and `ge`.
struct Bound {
  /// `timed` is the record, if the field is the one that has its time.
  [[nodiscard]] bool admits(const Field& field, const Record* timed) const {
    if (field.is_container() || is_null(field)) return false;
    std::partial_ordering order = std::partial_ordering::unordered;
    if (moment) {
      const auto time =
          timed != nullptr
              ? time_of(*timed).time
              : parse_time(field.value).transform([](auto parsed) { return parsed.timestamp; });
      if (time) order = *time <=> *moment;
    } else if (!number) {
      if (!Quantity::of(field.value)) order = field.value <=> std::string_view(text);
    } else if (const auto own = Quantity::of(field.value)) {
      order = *own <=> *number;
    }
    return (is_upper ? std::is_lt(order) : std::is_gt(order)) ||
           (is_inclusive && std::is_eq(order));
  }

  std::optional<Quantity> number;
  std::optional<Timestamp> moment;
  /// If it is neither of those.
  std::string text;
  bool is_upper;
  bool is_inclusive;
};

struct Condition {
  Condition(std::string field_path, const nlohmann::json& given) : path(std::move(field_path)) {
    if (path.empty()) refuse_filter("has a field with no name");
    if (!given.is_object()) {
      among.emplace(given, path);
      return;
    }
    if (given.empty()) refuse_filter("has no condition for " + quote(path));
    for (const auto& [name, value] : given.items()) add(name, value);
  }

  void add(const std::string& name, const nlohmann::json& value) {
    constexpr std::array<std::string_view, 4> orders{"lt", "le", "gt", "ge"};
    if (name == "eq" || name == "ne") {
      (name == "eq" ? among : not_among).emplace(value, path);
    } else if (!std::ranges::contains(orders, name)) {
      refuse_filter("has " + quote(name) + " for " + quote(path) +
                    ", which is not lt, le, gt, ge, eq or ne; any of several is a list, and a "
                    "nested field is " +
                    quote(path + '.' + name));
    } else if (!value.is_number() && !value.is_string()) {
      refuse_filter("needs a number or a string for " + name + " of " + quote(path));
    } else {
      // A form's input gives a number as a string, which must not be ordered by its letters.
      const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
      const auto number = Quantity::of(text);
      const auto time = number ? std::nullopt : parse_time(text);
      bounds.push_back(
          {.number = number && std::isfinite(number->real) ? number : std::nullopt,
           .moment = time && !time->counted ? std::optional(time->timestamp) : std::nullopt,
           .text = text,
           .is_upper = name[0] == 'l',
           .is_inclusive = name[1] == 'e'});
    }
  }

  [[nodiscard]] bool admits(const Field& field, const Record* timed = nullptr) const {
    if (among && !among->contains(field)) return false;
    if (not_among && (is_null(field) || not_among->contains(field))) return false;
    return std::ranges::all_of(bounds,
                               [&](const Bound& bound) { return bound.admits(field, timed); });
  }

  /// Whether it only compares with times.
  [[nodiscard]] bool is_timed() const {
    return !among && !not_among &&
           std::ranges::all_of(bounds, [](const Bound& bound) { return bound.moment.has_value(); });
  }

  std::string path;
  std::optional<ValueSet> among;
  std::optional<ValueSet> not_among;
  std::vector<Bound> bounds;
};

}  // namespace conditions

using conditions::Condition;

struct Filter::Conditions {
  std::vector<Condition> all;
  std::string text;
};

Filter Filter::parse(std::string_view json) {
  if (json.size() > max_filter_bytes) refuse_filter("is over 16 KiB as JSON");
  const auto given = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!given.is_object()) {
    refuse_filter(R"(must be a JSON object such as {"Name": "speed", "Value": {"lt": 40}}, not )" +
                  quote(json));
  }
  if (given.size() > max_filter_fields)
    refuse_filter("has more than " + std::to_string(max_filter_fields) + " fields");
  Filter filter;
  if (given.empty()) return filter;
  auto conditions = std::make_shared<Conditions>();
  for (const auto& [path, value] : given.items()) conditions->all.emplace_back(path, value);
  conditions->text = given.dump();
  filter.conditions_ = std::move(conditions);
  return filter;
}

bool Filter::check(const Record& record) const {
  thread_local Resolver resolver;
  resolver.clear();
  return std::ranges::all_of(conditions_->all, [&](const Condition& condition) {
    if (names_topic(record, condition.path))
      return condition.admits({.name = {}, .value = record.topic});
    const Field* const field = resolver.find(record, condition.path);
    const bool is_time = record.time_rule != nullptr &&
                         same_letters(condition.path, record.time_rule->options().field);
    if (field != nullptr) return condition.admits(*field, is_time ? &record : nullptr);
    return condition.path == time_key && condition.is_timed() &&
           condition.admits({.name = {}, .value = time_key}, &record);
  });
}

std::string_view Filter::text() const { return empty() ? std::string_view() : conditions_->text; }

std::size_t Filter::size() const { return empty() ? 0 : conditions_->all.size(); }

std::vector<std::string> Filter::paths() const {
  std::vector<std::string> paths;
  paths.reserve(size());
  for (std::size_t i = 0; i < size(); ++i) {
    const Condition& condition = conditions_->all[i];
    if (condition.path != topic_key && !(condition.path == time_key && condition.is_timed()))
      paths.push_back(condition.path);
  }
  return paths;
}

}  // namespace fanhub
