#include "stream/live_reader.hpp"

#include <map>
#include <utility>
#include <vector>

#include "redis/cluster/slots.hpp"
#include "stream/key_scan.hpp"

namespace fanhub::stream {

LiveReader::LiveReader(const Executor& executor, const redis::Address& address,
                       const StreamKeys& streams, Clock::duration linger, Log& log)
    : streams_(streams),
      dependencies_{.executor = executor,
                    .address = address,
                    .found = streams.prefix.has_value(),
                    .linger = linger,
                    .log = log} {
  followers_.emplace_back(dependencies_);
  for (const std::string& key : streams.listed) add(key);
}

void LiveReader::probe(const Follower::OnPages& on_pages,
                       const std::function<void(const Error&)>& on_error) {
  followers_.front().probe(on_pages, on_error);
}

void LiveReader::describe_database(std::function<void(const std::string&)> on_done) {
  stream::describe_database(followers_.front().connection(), dependencies_.address.database,
                            std::move(on_done));
}

void LiveReader::start(const Client& client) {
  followers_.front().start(client, [this, client] { return split(client); });
}

bool LiveReader::split(const Client& client) {
  std::map<redis::Slot, std::vector<std::string>> slots;
  for (const std::string& key : streams_.listed) slots[redis::slot_of(key)].push_back(key);
  if (streams_.prefix || slots.size() > few_streams) return false;
  followers_.front().give_up();
  for (const auto& [slot, keys] : slots) {
    Follower& follower = followers_.emplace_back(dependencies_);
    for (const std::string& key : keys) follower.add(key);
    follower.start(client);
  }
  return true;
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
