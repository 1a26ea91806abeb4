#include "bus/zookeeper_session.hpp"

#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace fanhub::bus {
namespace {

// Left alone, the client looks up every host's name before each of its reads and writes.
constexpr int never_look_up = -1;
constexpr int look_up_period_ms = 1000;
// Even with the longest paths, a transaction of this many is within ZooKeeper's limit.
constexpr std::ptrdiff_t max_deletions = 128;

/// The client refuses the whole list if one name is unknown, as that of a stopped container is.
std::string known_hosts(const Settings& settings) {
  std::string known;
  int problem = 0;
  for (const std::string& host : settings.hosts) {
    addrinfo* found = nullptr;
    problem = getaddrinfo(host.substr(0, host.rfind(':')).c_str(), nullptr, nullptr, &found);
    if (problem != 0) continue;
    freeaddrinfo(found);
    known += (known.empty() ? "" : ",") + host;
  }
  if (known.empty()) throw Error(Fault::connection, gai_strerror(problem));
  return known;
}

Status status_of(int code) {
  switch (code) {
    case ZOK:
      return Status::ok;
    case ZNONODE:
      return Status::missing;
    case ZNODEEXISTS:
      return Status::exists;
    case ZBADVERSION:
      return Status::changed;
    case ZNOAUTH:
    case ZAUTHFAILED:
    case ZSESSIONCLOSEDREQUIRESASLAUTH:
      return Status::denied;
    case ZCONNECTIONLOSS:
    case ZOPERATIONTIMEOUT:
    case ZRUNTIMEINCONSISTENCY:
    case ZSESSIONEXPIRED:
    case ZSESSIONMOVED:
    case ZTHROTTLEDOP:
    case ZCLOSING:
      return Status::lost;
    default:
      return Status::refused;
  }
}

}  // namespace

ZooKeeperSession::ZooKeeperSession(const Settings& settings, Observer& observer, Log& log)
    : settings_(settings), observer_(observer), log_(log), grants_(settings.acl) {
  for (AclEntry& grant : grants_) {
    acl_.push_back({grant.permissions, {grant.scheme.data(), grant.id.data()}});
  }
  zoo_set_debug_level(ZOO_LOG_LEVEL_WARN);
  const auto timeout_ms = static_cast<int>(settings.session_timeout.count() * 1000);
  const std::string hosts = known_hosts(settings);
  handle_ = zookeeper_init2(hosts.c_str(), notice, timeout_ms, nullptr, this, 0, ClientLog::write);
  if (handle_ == nullptr) throw Error(Fault::connection, std::generic_category().message(errno));
  if (const auto& digest = settings.digest) {
    zoo_add_auth(handle_, "digest", digest->data(), static_cast<int>(digest->size()), nullptr,
                 nullptr);
  }
}

ZooKeeperSession::~ZooKeeperSession() { zookeeper_close(handle_); }

bool ZooKeeperSession::send(Call call, const std::string& id, std::string_view data) {
  return submit({.call = call, .ids = {id}}, data);
}

bool ZooKeeperSession::flush(Call call) {
  const std::vector<std::string> ids = std::exchange(gathered(call), {});
  for (auto next = ids.begin(); next != ids.end();) {
    const auto first = std::exchange(next, next + std::min(max_deletions, ids.end() - next));
    if (!submit({.call = call, .ids = {first, next}}, {})) return false;
  }
  return true;
}

bool ZooKeeperSession::submit(Sent sent, std::string_view data) {
  const std::scoped_lock lock(mutex_);
  if (start(sent_.emplace_back(std::move(sent)), data) == ZOK) return true;
  sent_.pop_back();
  return false;
}

int ZooKeeperSession::start(Sent& sent, std::string_view data) {
  const auto created = [](int code, const char*, const void* self) { complete(self, code); };
  const std::string& root = settings_.root;
  switch (sent.call) {
    case Call::make_root:
      // Most parents exist, or are not ours to make. Only the root's own result tells anything.
      for (auto end = root.find('/', 1); end != std::string::npos; end = root.find('/', end + 1)) {
        make_node(root.substr(0, end), ZOO_PERSISTENT, [](int, const char*, const void*) {});
      }
      return make_node(root.empty() ? "/" : root, ZOO_PERSISTENT, created);
    case Call::create:
      return make_node(path_of(sent.ids.front()), ZOO_EPHEMERAL, created);
    case Call::watch:
    case Call::read:
      return zoo_aget(
          handle_, path_of(sent.ids.front()).c_str(), sent.call == Call::watch ? 1 : 0,
          [](int code, const char* value, int size, const Stat* stat, const void* self) {
            // Java's null has the size -1.
            complete(self, code, stat, size > 0 ? std::string_view(value, size) : "");
          },
          this);
    case Call::withdraw:
    case Call::clear:
      return remove(sent);
    case Call::set:
      return zoo_aset(
          handle_, path_of(sent.ids.front()).c_str(), data.data(), static_cast<int>(data.size()), 0,
          [](int code, const Stat* stat, const void* self) {
            // A node that outlasts sessions, such as another bus's root, has no listener.
            complete(self, code == ZOK && stat->ephemeralOwner == 0 ? ZNONODE : code);
          },
          this);
  }
  return ZUNIMPLEMENTED;
}

int ZooKeeperSession::make_node(const std::string& path, int mode, string_completion_t completion) {
  const ACL_vector acl{static_cast<std::int32_t>(acl_.size()), acl_.data()};
  return zoo_acreate(handle_, path.c_str(), "", 0, &acl, mode, completion, this);
}

int ZooKeeperSession::remove(Sent& sent) {
  const auto removed = [](int code, const void* self) { complete(self, code); };
  const int version = sent.call == Call::withdraw ? 0 : -1;
  const std::size_t count = sent.ids.size();
  if (count == 1) {
    return zoo_adelete(handle_, path_of(sent.ids.front()).c_str(), version, removed, this);
  }
  std::vector<std::string> paths(count);
  std::vector<zoo_op_t> operations(count);
  for (std::size_t i = 0; i < count; ++i) {
    paths[i] = path_of(sent.ids[i]);
    zoo_delete_op_init(&operations[i], paths[i].c_str(), version);
  }
  sent.results.resize(count);
  return zoo_amulti(handle_, static_cast<int>(count), operations.data(), sent.results.data(),
                    removed, this);
}

std::string ZooKeeperSession::path_of(const std::string& id) const {
  return settings_.root + '/' + id;
}

void ZooKeeperSession::complete(const void* self, int code, const Stat* stat,
                                std::string_view data) noexcept {
  auto& session = *static_cast<ZooKeeperSession*>(const_cast<void*>(self));
  std::unique_lock lock(session.mutex_);
  const Sent sent = std::move(session.sent_.front());
  session.sent_.pop_front();
  lock.unlock();
  const Result result{.call = sent.call,
                      .status = status_of(code),
                      .ours = stat != nullptr && stat->ephemeralOwner == session.id(),
                      .replied = stat != nullptr && stat->version != 0,
                      .text = code == ZOK ? data : zerror(code)};
  // One deletion that fails undoes all of its transaction, so each is then tried alone.
  const bool undone = sent.ids.size() > 1 && code != ZOK && result.status != Status::lost;
  for (const std::string& id : sent.ids) {
    if (!undone) {
      session.observer_.on_result(session, id, result);
    } else if (!session.send(sent.call, id, {})) {
      session.observer_.on_result(session, id, {.call = sent.call, .status = Status::lost});
    }
  }
}

// The handle has this one watcher, since each watcher would be told of every change of state.
void ZooKeeperSession::notice(zhandle_t* handle, int type, int state, const char* path,
                              void* self) noexcept {
  const auto& session = *static_cast<const ZooKeeperSession*>(self);
  session.begun_.wait();
  if (type != ZOO_SESSION_EVENT) {
    const std::string_view node = path;
    session.observer_.on_change(session, std::string(node.substr(node.rfind('/') + 1)));
    return;
  }
  const bool connected = state == ZOO_CONNECTED_STATE;
  const bool ended = state == ZOO_EXPIRED_SESSION_STATE || state == ZOO_AUTH_FAILED_STATE;
  session.observer_.on_state(session, connected ? State::connected
                                      : ended   ? State::expired
                                                : State::cut_off);
  zoo_set_servers_resolution_delay(handle, connected ? never_look_up : look_up_period_ms);
}

}  // namespace fanhub::bus
