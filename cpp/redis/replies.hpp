#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "base/error.hpp"

namespace fanhub::redis {

/// The replies to one request, flattened in the order in which they were parsed.
struct Replies {
  enum class Type : std::uint8_t {
    text,     ///< Has a text.
    array,    ///< Has a number: how many elements follow.
    integer,  ///< Has a number.
    nil,
    error,    ///< Has a text.
    omitted,  ///< A text that was not kept, to bound memory. Has a number: its size.
  };

  void clear();

  std::vector<Type> types;
  std::vector<std::string_view> texts;
  std::vector<std::int64_t> numbers;
  Arena arena;
};

/// The Error for what Redis answered with.
Error refusal(std::string_view message);

/// Reads replies front to back. Each call moves past what it returns, and throws if it finds
/// something else there: Redis's own error, if that is what it is.
class ReplyReader {
 public:
  explicit ReplyReader(const Replies& replies) : replies_(&replies) {}
  /// Stands where the next value will be added.
  static ReplyReader at_end_of(const Replies& replies);

  /// Whether there is an error anywhere, behind or ahead.
  [[nodiscard]] bool has_error() const;
  [[nodiscard]] bool at(Replies::Type type) const;
  /// The number of elements, which come next. Nil counts as empty.
  std::size_t array();
  std::string_view text();
  std::int64_t integer();
  /// Moves on only if there is an error here.
  std::optional<std::string_view> error();
  /// Moves past one value, with all that is inside it.
  void skip();
  /// The same, and adds a copy of it to other replies.
  void copy_to(Replies& out);

  struct Words {
    /// Empty if any was omitted.
    std::span<const std::string_view> words;
    std::size_t bytes = 0;
  };
  /// An array of texts.
  Words words();

 private:
  void expect(Replies::Type type);

  const Replies* replies_;
  std::size_t type_ = 0;
  std::size_t text_ = 0;
  std::size_t number_ = 0;
};

}  // namespace fanhub::redis
