#include "redis/parser.hpp"

#include <hiredis/hiredis.h>

#include <new>
#include <string>

namespace fanhub::redis {

using Type = Replies::Type;

// hiredis only checks that each callback returns something other than null.
struct Parser::Callbacks {
  static Parser& parser_of(const redisReadTask* task) {
    return *static_cast<Parser*>(task->privdata);
  }

  static void* add_number(const redisReadTask* task, Type type, std::int64_t number) {
    Replies& replies = parser_of(task).replies_;
    replies.types.push_back(type);
    replies.numbers.push_back(number);
    return task->privdata;
  }

  // NOLINTNEXTLINE(readability-non-const-parameter): hiredis fixes the signature
  static void* on_text(const redisReadTask* task, char* text, std::size_t size) {
    // Ids and error messages are short, and are always kept.
    constexpr std::size_t short_text = 256;
    Parser& parser = parser_of(task);
    parser.kept_bytes_ += size;
    if (parser.kept_bytes_ > max_reply_bytes && size > short_text) [[unlikely]] {
      return add_number(task, Type::omitted, static_cast<std::int64_t>(size));
    }
    Replies& replies = parser.replies_;
    replies.types.push_back(task->type == REDIS_REPLY_ERROR ? Type::error : Type::text);
    replies.texts.push_back(replies.arena.keep({text, size}));
    return task->privdata;
  }

  static redisReplyObjectFunctions make() {
    redisReplyObjectFunctions functions{};
    functions.createString = on_text;
    // The size is an int in hiredis 0.14 and a size_t in 1.x.
    functions.createArray = [](const redisReadTask* task, auto size) {
      // A reply, or one inside EXEC's. The arrays inside a longer one are entries.
      constexpr int longest_transaction = 3;
      const redisReadTask* const parent = task->parent;
      if (parent == nullptr ||
          (parent->parent == nullptr && parent->elements <= longest_transaction)) {
        parser_of(task).kept_bytes_ = 0;
      }
      return add_number(task, Type::array, static_cast<std::int64_t>(size));
    };
    functions.createInteger = [](const redisReadTask* task, long long number) {
      return add_number(task, Type::integer, number);
    };
    functions.createNil = [](const redisReadTask* task) {
      parser_of(task).replies_.types.push_back(Type::nil);
      return task->privdata;
    };
    return functions;
  }
};

Parser::Parser() : reader_(nullptr, redisReaderFree) {
  static redisReplyObjectFunctions functions = Callbacks::make();
  reader_.reset(redisReaderCreateWithFunctions(&functions));
  if (!reader_) throw std::bad_alloc();
  reader_->privdata = this;
  // By default it would free and grow its buffer again for every large read.
  reader_->maxbuf = std::size_t{1} << 20;
}

void Parser::feed(std::string_view bytes) {
  redisReaderFeed(reader_.get(), bytes.data(), bytes.size());
}

bool Parser::next() {
  void* reply = nullptr;
  if (redisReaderGetReply(reader_.get(), &reply) != REDIS_OK) {
    throw Error(Fault::connection, "it does not speak Redis's protocol (" +
                                       std::string(static_cast<char*>(reader_->errstr)) + ')');
  }
  return reply != nullptr;
}

}  // namespace fanhub::redis
