#include "position/pattern.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

std::vector<Pattern::Level> exact_levels(std::string_view text) {
  std::vector<Pattern::Level> levels(1);
  for (const char letter : text) {
    if (letter == '/') {
      levels.emplace_back();
    } else {
      levels.back().text += letter;
    }
  }
  return levels;
}

bool may_have_dollar(const Pattern& pattern) {
  const Pattern::Level& first = pattern.levels.front();
  return !pattern.hides_dollar && (first.text.starts_with('$') || first.matches("$"));
}

}  // namespace

Pattern Pattern::parse(std::string_view filter) {
  const auto require = [filter](bool condition, const std::string& otherwise) {
    if (!condition) throw Error(Fault::invalid_value, "the pattern " + quote(filter) + otherwise);
  };
  require(!filter.empty(), " is empty");
  require(static_cast<std::size_t>(std::ranges::count(filter, '/')) < max_levels,
          " has more than " + std::to_string(max_levels) + " levels");
  Pattern pattern{.levels = exact_levels(filter),
                  .open = filter == "#" || filter.ends_with("/#"),
                  .hides_dollar = filter[0] == '+' || filter[0] == '#'};
  // Every topic has a first level, so "#" is "+/#".
  if (filter == "#") {
    pattern.levels.front().text = "+";
  } else if (pattern.open) {
    pattern.levels.pop_back();
  }
  for (Level& level : pattern.levels) {
    if (level.text == "+") level = {.text = {}, .is_start = true};
    require(level.text.find_first_of("+#") == std::string::npos,
            " is not valid: + must be a whole level, and # the whole last one");
  }
  return pattern;
}

Pattern Pattern::of_prefix(std::string_view prefix) {
  Pattern pattern{.levels = exact_levels(prefix), .open = true};
  pattern.levels.back().is_start = true;
  return pattern;
}

bool Pattern::matches(std::string_view topic) const {
  if (hides_dollar && topic.starts_with('$')) return false;
  std::size_t begin = 0;
  for (const Level& level : levels) {
    if (begin > topic.size()) return false;
    const std::size_t end = std::min(topic.find('/', begin), topic.size());
    if (!level.matches(topic.substr(begin, end - begin))) return false;
    begin = end + 1;
  }
  return open || begin > topic.size();
}

bool Pattern::covers(const Pattern& other) const {
  const bool fits = open ? levels.size() <= other.levels.size()
                         : levels.size() == other.levels.size() && !other.open;
  return fits && !(hides_dollar && may_have_dollar(other)) &&
         std::ranges::equal(levels, other.levels | std::views::take(levels.size()), &Level::covers);
}

std::optional<Pattern> Pattern::operator&(const Pattern& other) const {
  if (levels.size() < other.levels.size()) return other & *this;
  if (!other.open && levels.size() > other.levels.size()) return std::nullopt;
  const auto overlap = [](const Level& a, const Level& b) { return a.covers(b) || b.covers(a); };
  if (!std::ranges::equal(levels | std::views::take(other.levels.size()), other.levels, overlap))
    return std::nullopt;

  Pattern both{.levels = levels, .open = open && other.open};
  for (std::size_t i = 0; i < other.levels.size(); ++i) {
    if (levels[i].covers(other.levels[i])) both.levels[i] = other.levels[i];
  }
  if (!hides_dollar && !other.hides_dollar) return both;
  if (both.levels.front().text.starts_with('$')) return std::nullopt;
  both.hides_dollar = may_have_dollar(both);
  return both;
}

std::string Pattern::start() const {
  std::string text;
  for (const Level& level : levels) {
    (text += &level == levels.data() ? "" : "/") += level.text;
    if (level.is_start) break;
  }
  return text;
}

}  // namespace fanhub
