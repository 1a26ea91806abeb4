#include "stream/prefix_search.hpp"

#include <memory>
#include <utility>
#include <vector>

#include "record/payload.hpp"
#include "stream/pages.hpp"

namespace fanhub::stream {

void PrefixSearch::run(Timer* timer, std::function<void(KeyList)> on_done) {
  // Each stream may have the dead letters of a few groups beside it.
  scan_keys(connection_, {.start = prefix_, .most = 4 * max_streams, .timer = timer},
            [this, on_done = std::move(on_done)](KeyList list) {
              if (list.failure) {
                on_done(std::move(list));
              } else {
                sort_out(std::move(list), on_done);
              }
            });
}

void PrefixSearch::sort_out(KeyList list, std::function<void(KeyList)> on_done) {
  std::erase_if(verdicts_, [&](const auto& each) { return !list.keys.contains(each.first); });
  // Whoever has this in the prefix asks for dead letters.
  const bool wants_letters = (prefix_ + ':').contains(dead_letters_infix);
  redis::Request request;
  std::vector<std::string> asked;
  std::erase_if(list.keys, [&](const std::string& key) {
    if (wants_letters || !key.contains(dead_letters_infix)) return false;
    if (const auto known = verdicts_.find(key); known != verdicts_.end()) return known->second;
    request.commands.add({"XREVRANGE", asked.emplace_back(key), "+", "-", "COUNT", "1"});
    return true;
  });
  if (asked.empty()) {
    on_done(std::move(list));
    return;
  }
  request.on_error = [on_done](const Error& error) { on_done({.keys = {}, .failure = error}); };
  request.on_replies = [this, found = std::make_shared<KeyList>(std::move(list)),
                        asked = std::move(asked),
                        on_done = std::move(on_done)](redis::ReplyReader replies) {
    for (const std::string& key : asked) {
      std::vector<Entry> last;
      read_entries(replies, last);
      if (last.empty() || last.front().words.size() < 2) continue;
      const auto words = last.front().words;
      const bool is_dead_letter = words[words.size() - 2] == dead_letter_field;
      verdicts_[key] = is_dead_letter;
      if (!is_dead_letter) found->keys.insert(key);
    }
    on_done(std::move(*found));
  };
  connection_.send(std::move(request));
}

}  // namespace fanhub::stream
