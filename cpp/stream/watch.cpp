#include "stream/watch.hpp"

#include <algorithm>
#include <string>
#include <vector>

#include "base/arena.hpp"

namespace fanhub::stream {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_unpaced = 64;
// These keep watches to about a twentieth of Redis's time.
constexpr auto pause_per_stream = 10us;
constexpr auto pause_per_slot = 50us;
constexpr auto least_pause_of_slots = 20ms;
// A watch that is asked for or answered this much too late counts as a lapse.
constexpr auto tolerance = 500ms;

}  // namespace

bool Watch::is_paced(std::size_t streams) const {
  return streams > most_unpaced || (by_slot_ && reads_ != 1);
}

void Watch::ask(redis::Request& request, std::span<Place> places, bool hurried) {
  asked_at_ = Clock::now();
  if (answered_at_ && asked_at_ > std::max(*answered_at_ + linger_, due_) + tolerance)
    lapsed_at_ = asked_at_;
  if (by_slot_) std::ranges::sort(places, {}, &Place::slot);
  const bool one_read = !by_slot_ || places.front().slot == places.back().slot;
  const std::string block = hurried ? "1" : std::to_string(block_time.count());
  std::vector<std::string_view> head{"XREAD", "COUNT", "1"};
  if (one_read) head.insert(head.end(), {"BLOCK", block});
  head.emplace_back("STREAMS");

  Arena ids;
  std::vector<std::string_view> words;
  reads_ = 0;
  for (auto first = places.begin(), last = first; first != places.end(); first = last, ++reads_) {
    while (last != places.end() && (one_read || last->slot == first->slot)) ++last;
    words.clear();
    for (auto place = first; place != last; ++place) words.push_back(place->key);
    EntryId::Digits digits;
    for (auto place = first; place != last; ++place)
      words.push_back(ids.keep(place->after.text(digits)));
    request.commands.add(head, words);
  }
  if (one_read) request.note_blocking(block_time);

  due_ = asked_at_ + (std::ssize(places) * pause_per_stream);
  if (!one_read) {
    due_ += std::max<Clock::duration>(least_pause_of_slots,
                                      static_cast<std::int64_t>(reads_) * pause_per_slot);
  }
}

Watch::Outcome Watch::read(redis::ReplyReader& replies,
                           const std::function<void(std::string_view, EntryId)>& on_entry) {
  answered_at_ = Clock::now();
  if (*answered_at_ > asked_at_ + block_time + tolerance) lapsed_at_ = *answered_at_;
  Outcome outcome = Outcome::done;
  for (std::size_t left = reads_; left > 0; --left) {
    if (const auto error = replies.error()) {
      if (error->contains("CROSSSLOT") && !by_slot_) {
        by_slot_ = true;
        reads_ = 0;
        due_ = {};
        return Outcome::cross_slot;
      }
      // TRYAGAIN: the slot is moving, and only some of these streams have gone.
      if (!error->starts_with("WRONGTYPE") && !error->starts_with("TRYAGAIN"))
        throw redis::refusal(*error);
      outcome = Outcome::refused;
      continue;
    }
    for (std::size_t streams = replies.array(); streams > 0; --streams) {
      replies.array();
      const std::string_view key = replies.text();
      for (std::size_t entries = replies.array(); entries > 0; --entries) {
        replies.array();
        on_entry(key, EntryId::parse(replies.text()).value_or(EntryId{}));
        replies.skip();
      }
    }
  }
  return outcome;
}

}  // namespace fanhub::stream
