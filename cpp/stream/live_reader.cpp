#include "stream/live_reader.hpp"

#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "redis/cluster/slots.hpp"
#include "stream/key_scan.hpp"

namespace fanhub::stream {

LiveReader::LiveReader(const Executor& executor, const redis::Address& address,
                       std::span<const std::string> streams, Log& log)
    : dependencies_{.executor = executor, .address = address, .streams = streams, .log = log} {
  std::vector<std::size_t> all(streams.size());
  std::iota(all.begin(), all.end(), 0);
  followers_.emplace_back(dependencies_, all);
}

void LiveReader::probe(std::function<void(std::span<const Page>)> on_pages,
                       std::function<void(const Error&)> on_error) {
  followers_.front().probe(std::move(on_pages), std::move(on_error));
}

void LiveReader::describe_database(std::function<void(const std::string&)> on_done) {
  stream::describe_database(followers_.front().connection(), dependencies_.address.database,
                            std::move(on_done));
}

void LiveReader::start(const Client& client) {
  std::map<redis::Slot, std::vector<std::size_t>> slots;
  for (std::size_t i = 0; i < dependencies_.streams.size(); ++i) {
    slots[redis::slot_of(dependencies_.streams[i])].push_back(i);
  }
  if (followers_.front().clustered() && slots.size() > followers_.size()) {
    followers_.clear();
    for (const auto& [slot, streams] : slots) followers_.emplace_back(dependencies_, streams);
  }
  for (Follower& follower : followers_) follower.start(client);
}

void LiveReader::close() {
  for (Follower& follower : followers_) follower.close();
}

std::optional<std::string> LiveReader::outage() const {
  for (const Follower& follower : followers_) {
    if (auto outage = follower.outage()) return outage;
  }
  return std::nullopt;
}

std::int64_t LiveReader::outages() const {
  std::int64_t count = 0;
  for (const Follower& follower : followers_) count += follower.outages();
  return count;
}

}  // namespace fanhub::stream
