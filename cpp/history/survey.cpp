#include "history/survey.hpp"

#include <algorithm>
#include <utility>

#include "history/history_session.hpp"
#include "stream/key_scan.hpp"

namespace fanhub {
namespace {

constexpr std::size_t most_looks = 2'000'000;
constexpr std::size_t most_surveyed = 1000;
// All streams share the first two, and each gets from the least to the most.
constexpr std::size_t all_samples = 10'000;
constexpr std::size_t all_sample_bytes = std::size_t{8} << 20;
constexpr std::size_t least_samples = 10;
constexpr std::size_t most_samples = 200;
constexpr std::size_t most_sample_bytes = std::size_t{1} << 20;

Survey::Stream sample(HistorySession& session, const std::string& key, std::size_t streams) {
  const std::size_t most_bytes = std::min(all_sample_bytes / streams, most_sample_bytes);
  // Redis limits a reply by entries, so the last one's size must be known first.
  const StreamInfo probed =
      session.source().read_backwards(key, last_possible_id, 1, [](auto...) { return true; });
  const std::size_t count = std::min(std::clamp(all_samples / streams, least_samples, most_samples),
                                     1 + (most_bytes / (probed.last_bytes + 1)));
  Survey::Stream found{.key = key, .info = {}, .samples = {}};
  std::size_t bytes = 0;
  found.info =
      session.source().read_backwards(key, last_possible_id, count, [&](auto entries, auto...) {
        for (auto entry = entries.begin(); entry != entries.end() && bytes <= most_bytes; ++entry) {
          bytes += entry->size;
          found.samples.push_back({.id = std::string(entry->id_text),
                                   .words = {entry->words.begin(), entry->words.end()}});
        }
        return bytes <= most_bytes;
      });
  std::ranges::reverse(found.samples);
  return found;
}

}  // namespace

Survey take_survey(HistorySession& session) {
  Survey survey;
  std::vector<std::string> keys = session.settings.hub.streams.listed;
  const bool named = !keys.empty();
  if (!named) {
    const stream::KeyList list =
        session.source().list({.start = session.settings.hub.streams.prefix.value_or(""),
                               .looks = most_looks,
                               .most = most_surveyed});
    keys.assign(list.keys.begin(), list.keys.end());
    survey.partial = !list.complete || keys.size() > most_surveyed;
    keys.resize(std::min(keys.size(), most_surveyed));
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    Survey::Stream found = sample(session, keys[i], keys.size());
    if (found.info.exists) {
      survey.streams.push_back(std::move(found));
    } else if (named) {
      session.note_absent(keys[i]);
    }
  }
  return survey;
}

}  // namespace fanhub
