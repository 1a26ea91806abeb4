#include "stream/key_scan.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "record/quote.hpp"

namespace fanhub::stream {
namespace {

class KeyScan : public std::enable_shared_from_this<KeyScan> {
 public:
  KeyScan(redis::Connection& connection, ScanLimits limits,
          std::function<void(const StreamList&)> on_done)
      : connection_(connection), limits_(limits), on_done_(std::move(on_done)) {}

  void step() {
    redis::Request request;
    request.commands.add({"SCAN", cursor_, "COUNT", "1000", "TYPE", "stream"});
    request.slot = slots_.empty() ? 0 : slots_[master_];
    request.on_replies = [self = shared_from_this()](redis::ReplyReader replies) {
      self->read(replies);
    };
    request.on_error = [self = shared_from_this()](const Error& error) {
      self->list_.failure = error;
      self->on_done_(self->list_);
    };
    connection_.send(std::move(request));
  }

 private:
  void read(redis::ReplyReader& replies) {
    replies.array();
    cursor_ = replies.text();
    for (std::size_t left = replies.array(); left > 0; --left) list_.keys.emplace(replies.text());
    if (slots_.empty()) slots_ = connection_.master_slots();
    list_.complete = cursor_ == "0" && ++master_ >= slots_.size();
    if (list_.complete || --limits_.steps == 0 || list_.keys.size() > limits_.streams) {
      on_done_(list_);
    } else {
      step();
    }
  }

  redis::Connection& connection_;
  ScanLimits limits_;
  std::function<void(const StreamList&)> on_done_;
  std::vector<redis::Slot> slots_;
  std::size_t master_ = 0;
  std::string cursor_ = "0";
  StreamList list_;
};

}  // namespace

void list_streams(redis::Connection& connection, ScanLimits limits,
                  std::function<void(const StreamList&)> on_done) {
  std::make_shared<KeyScan>(connection, limits, std::move(on_done))->step();
}

void describe_database(redis::Connection& connection, int database,
                       std::function<void(const std::string&)> on_done) {
  constexpr std::size_t most_named = 10;
  const auto on_list = [database, on_done = std::move(on_done)](const StreamList& list) {
    std::string text = "in database " + std::to_string(database);
    if (list.keys.empty() && list.complete) text += ", which has no streams";
    std::size_t named = 0;
    for (auto key = list.keys.begin(); key != list.keys.end() && named < most_named; ++key) {
      (text += named++ == 0 ? ", whose streams are " : ", ") += quote(*key);
    }
    if (named < list.keys.size() || (named > 0 && !list.complete)) text += ", ...";
    on_done(text);
  };
  list_streams(connection, {.steps = 30, .streams = most_named}, on_list);
}

}  // namespace fanhub::stream
