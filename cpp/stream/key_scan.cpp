#include "stream/key_scan.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "record/quote.hpp"

namespace fanhub::stream {
namespace {

// Redis takes one or two milliseconds for a step.
constexpr std::size_t keys_in_step = 5000;

/// A pattern of SCAN that matches only this text.
std::string literally(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view("*?[]\\").contains(letter)) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

class KeyScan : public std::enable_shared_from_this<KeyScan> {
 public:
  KeyScan(redis::Connection& connection, ScanOptions options, std::function<void(KeyList)> on_done)
      : connection_(connection),
        options_(std::move(options)),
        pattern_(literally(options_.start) + '*' + literally(options_.end)),
        on_done_(std::move(on_done)) {}

  void step() {
    redis::Request request;
    request.commands.add({"SCAN", cursor_, "MATCH", pattern_, "COUNT", std::to_string(keys_in_step),
                          "TYPE", options_.type});
    request.slot = slots_.empty() ? 0 : slots_[master_];
    request.on_replies = [self = shared_from_this(),
                          asked = Clock::now()](redis::ReplyReader replies) {
      self->read(replies, Clock::now() - asked);
    };
    request.on_error = [self = shared_from_this()](const Error& error) {
      self->list_.failure = error;
      self->on_done_(std::move(self->list_));
    };
    connection_.send(std::move(request));
  }

 private:
  void read(redis::ReplyReader& replies, Clock::duration taken) {
    replies.array();
    cursor_ = replies.text();
    for (std::size_t left = replies.array(); left > 0; --left) list_.keys.emplace(replies.text());
    if (slots_.empty()) slots_ = connection_.master_slots();
    list_.complete = cursor_ == "0" && ++master_ >= slots_.size();
    looked_ += keys_in_step;
    if (list_.complete || looked_ >= options_.looks || list_.keys.size() > options_.most) {
      on_done_(std::move(list_));
    } else if (options_.timer == nullptr) {
      step();
    } else {
      // More than this has gone to the network or to other clients, and calls for no more rest.
      constexpr Clock::duration longest_step = std::chrono::milliseconds(5);
      after(*options_.timer, 4 * std::min(taken, longest_step),
            [self = shared_from_this()] { self->step(); });
    }
  }

  redis::Connection& connection_;
  ScanOptions options_;
  std::string pattern_;
  std::function<void(KeyList)> on_done_;
  std::vector<redis::Slot> slots_;
  std::size_t master_ = 0;
  std::size_t looked_ = 0;
  std::string cursor_ = "0";
  KeyList list_;
};

}  // namespace

void scan_keys(redis::Connection& connection, ScanOptions options,
               std::function<void(KeyList)> on_done) {
  std::make_shared<KeyScan>(connection, std::move(options), std::move(on_done))->step();
}

void describe_database(redis::Connection& connection, int database,
                       std::function<void(const std::string&)> on_done) {
  constexpr std::size_t most_named = 10;
  const auto on_list = [database, on_done = std::move(on_done)](const KeyList& list) {
    std::string text = "in database " + std::to_string(database);
    if (list.keys.empty() && list.complete) text += ", which has no streams";
    std::size_t named = 0;
    for (auto key = list.keys.begin(); key != list.keys.end() && named < most_named; ++key) {
      (text += named++ == 0 ? ", whose streams are " : ", ") += quote(*key);
    }
    if (named < list.keys.size() || (named > 0 && !list.complete)) text += ", ...";
    on_done(text);
  };
  scan_keys(connection, {.looks = 30'000, .most = most_named}, on_list);
}

}  // namespace fanhub::stream
