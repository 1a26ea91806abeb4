#include "redis/replies.hpp"

#include <cstring>
#include <string>

namespace fanhub::redis {

using Type = Replies::Type;

constexpr const char* unexpected = "Redis sent a reply of an unexpected shape";

void Replies::clear() {
  constexpr std::size_t kept_nodes = 1 << 19;
  if (types.size() > kept_nodes) *this = {};
  types.clear();
  texts.clear();
  numbers.clear();
  arena.clear();
}

Error refusal(std::string_view message) {
  if (message.starts_with("NOAUTH")) {
    return {Fault::access, "Redis needs a password, and the URL has none"};
  }
  // An unknown command is echoed with its arguments, which may be a password or users' data.
  message = message.substr(0, message.find(", with args"));
  const bool access = message.starts_with("NOPERM") || message.starts_with("WRONGPASS") ||
                      message.starts_with("ERR AUTH");
  return {access ? Fault::access : Fault::redis, "Redis answered: " + std::string(message)};
}

ReplyReader ReplyReader::at_end_of(const Replies& replies) {
  ReplyReader reader(replies);
  reader.type_ = replies.types.size();
  reader.text_ = replies.texts.size();
  reader.number_ = replies.numbers.size();
  return reader;
}

bool ReplyReader::has_error() const {
  const auto& types = replies_->types;
  return !types.empty() &&
         std::memchr(types.data(), static_cast<int>(Type::error), types.size()) != nullptr;
}

bool ReplyReader::at(Type type) const {
  return type_ < replies_->types.size() && replies_->types[type_] == type;
}

void ReplyReader::expect(Type type) {
  if (at(type)) [[likely]] {
    ++type_;
    return;
  }
  if (const auto message = error()) throw refusal(*message);
  throw Error(Fault::redis, unexpected);
}

std::size_t ReplyReader::array() {
  if (at(Type::nil)) {
    ++type_;
    return 0;
  }
  expect(Type::array);
  return static_cast<std::size_t>(replies_->numbers[number_++]);
}

std::string_view ReplyReader::text() {
  expect(Type::text);
  return replies_->texts[text_++];
}

std::int64_t ReplyReader::integer() {
  expect(Type::integer);
  return replies_->numbers[number_++];
}

std::optional<std::string_view> ReplyReader::error() {
  if (!at(Type::error)) return std::nullopt;
  ++type_;
  return replies_->texts[text_++];
}

void ReplyReader::skip() {
  for (std::size_t left = 1; left > 0 && type_ < replies_->types.size(); --left) {
    const Type type = replies_->types[type_++];
    if (type == Type::array) left += static_cast<std::size_t>(replies_->numbers[number_]);
    if (type == Type::text || type == Type::error) {
      ++text_;
    } else if (type != Type::nil) {
      ++number_;
    }
  }
}

void ReplyReader::copy_to(Replies& out) {
  ReplyReader from = *this;
  skip();
  while (from.type_ < type_) out.types.push_back(replies_->types[from.type_++]);
  while (from.text_ < text_) out.texts.push_back(out.arena.keep(replies_->texts[from.text_++]));
  while (from.number_ < number_) out.numbers.push_back(replies_->numbers[from.number_++]);
}

ReplyReader::Words ReplyReader::words() {
  const std::size_t count = array();
  const std::size_t first = text_;
  Words result;
  for (const Type type : std::span(replies_->types).subspan(type_, count)) {
    if (type == Type::text) [[likely]] {
      result.bytes += replies_->texts[text_++].size();
    } else if (type == Type::omitted) {
      result.bytes += static_cast<std::size_t>(replies_->numbers[number_++]);
    } else {
      throw Error(Fault::redis, unexpected);
    }
  }
  type_ += count;
  if (text_ - first == count) result.words = std::span(replies_->texts).subspan(first, count);
  return result;
}

}  // namespace fanhub::redis
