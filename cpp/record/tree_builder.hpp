#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "record/field.hpp"

namespace fanhub {

inline constexpr std::size_t max_nesting = 64;
/// The most values in an entry. Each object and array counts too.
inline constexpr std::size_t max_values = 1'000'000;

/// Why a text cannot be read.
struct ParseProblem {
  /// It continues a sentence whose subject is the text.
  std::string predicate;
  bool past_limit = false;
};

/// Turns a parser's events into fields. Each call returns false if it passes a limit.
class TreeBuilder {
 public:
  /// The first value gets this name. All are appended to `fields`.
  void start(std::string_view name, std::vector<Field>& fields) {
    name_ = name;
    fields_ = &fields;
    depth_ = 0;
    too_deep_ = false;
  }

  /// For the next value.
  void name(std::string_view name) { name_ = name; }

  bool add(std::string_view value, Kind kind) {
    fields_->push_back({.name = std::exchange(name_, {}), .value = value, .kind = kind});
    return fields_->size() <= max_values;
  }

  bool open(Kind kind) {
    too_deep_ = depth_ == max_nesting;
    if (too_deep_) return false;
    open_[depth_++] = fields_->size();
    return add({}, kind);
  }

  bool close() {
    const std::size_t container = open_[--depth_];
    (*fields_)[container].descendants = static_cast<std::uint32_t>(fields_->size() - container - 1);
    return true;
  }

  [[nodiscard]] std::optional<ParseProblem> passed_limit() const {
    if (!too_deep_ && fields_->size() <= max_values) return std::nullopt;
    return ParseProblem{
        .predicate =
            too_deep_ ? "nests deeper than the limit of " + std::to_string(max_nesting) + " levels"
                      : "has more than the limit of " + std::to_string(max_values) + " values",
        .past_limit = true};
  }

 private:
  std::vector<Field>* fields_ = nullptr;
  std::string_view name_;
  std::array<std::size_t, max_nesting> open_{};
  std::size_t depth_ = 0;
  bool too_deep_ = false;
};

}  // namespace fanhub
