#include "runtime/publish_encoder.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "record/quote.hpp"
#include "stream/writer.hpp"

namespace fanhub {

PublishEncoder::PublishEncoder(Settings settings)
    : settings_(std::move(settings)),
      encoder_(settings_.hub.layout),
      types_(settings_.hub.layout) {}

void PublishEncoder::add(PublishBatch& batch, const Draft& draft,
                         std::optional<std::string_view> stream) {
  const std::string_view key = key_for(draft.topic, stream);
  const Entry entry = encoder_.encode(draft);
  ++batch.entries;
  batch.bytes += entry.size;
  const bool trims = settings_.maxlen && settings_.hub.streams.contain(key);
  const auto maxlen = trims ? settings_.maxlen : std::nullopt;
  if (!settings_.in_memory) {
    stream::add_entry(batch.commands, key, entry, maxlen, batch.ms);
  } else {
    batch.additions.push_back({.key = std::string(key),
                               .entry = std::make_shared<memory::StoredEntry>(entry),
                               .maxlen = maxlen,
                               .ms = batch.ms});
  }
}

std::string_view PublishEncoder::key_for(const std::optional<Field>& topic,
                                         std::optional<std::string_view> stream) const {
  const auto& streams = settings_.hub.streams.listed;
  if (!settings_.hub.keys_are_topics()) {
    if (stream) return *stream;
    if (!streams.empty()) return streams.front();
    throw Error(Fault::invalid_value,
                "this hub reads a prefix, so say which stream the records are for, with stream=");
  }
  if (topic && stream && topic->value != stream) {
    throw Error(Fault::invalid_value,
                "with topic_field=None the topic is the stream, but they are " +
                    quote(topic->value) + " and " + quote(*stream));
  }
  if (const auto& prefix = settings_.hub.streams.prefix;
      prefix && topic && !stream && !topic->value.starts_with(*prefix)) {
    throw Error(Fault::invalid_value, "with topic_field=None the topic is the stream's key, and " +
                                          quote(topic->value) + " does not start with " +
                                          quote(*prefix) +
                                          "; to write there all the same, give stream=");
  }
  if (topic) return topic->value;
  if (stream) return *stream;
  if (streams.size() == 1) return streams.front();
  throw Error(Fault::invalid_value, "with topic_field=None, say which stream the records are for");
}

LocalBatch& PublishEncoder::local_batch(std::string_view topic, std::vector<Field>& fields,
                                        std::string_view sender) {
  std::size_t size = topic.size() + sender.size();
  for (const Field& field : fields) size += field.name.size() + field.value.size();
  if (size > max_entry_bytes) {
    throw Error(Fault::invalid_value, "the record cannot be dispatched: " + oversize_problem(size));
  }
  arena_.clear();
  types_.apply(fields, arena_);
  local_batch_.sender = sender;
  local_batch_.records.clear();
  local_batch_.contexts.clear();
  local_batch_.add({.topic = topic,
                    .stream = {},
                    .sender = sender,
                    .id = {},
                    .fields = fields,
                    .time_rule = settings_.hub.layout.time},
                   nullptr);
  return local_batch_;
}

}  // namespace fanhub
