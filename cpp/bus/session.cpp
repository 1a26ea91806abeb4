#include "bus/session.hpp"

#include <netdb.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace fanhub::bus {
namespace {

// Left alone, the client looks up every host's name before each of its reads and writes.
constexpr int never_look_up = -1;
constexpr int look_up_period_ms = 1000;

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

Session::Session(const Settings& settings, Observer& observer, Log& log)
    : settings_(settings), observer_(observer), log_(log), grants_(settings.acl) {
  for (Grant& grant : grants_) {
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

Session::~Session() { zookeeper_close(handle_); }

bool Session::send(Call call, const std::string& id, std::string_view data) {
  std::string path = settings_.root;
  if (call != Call::make_root) {
    path += '/' + id;
  } else {
    // Most exist, or are not ours to make. Only the root's own result tells anything.
    for (auto end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
      ACL_vector acl{static_cast<std::int32_t>(acl_.size()), acl_.data()};
      zoo_acreate(
          handle_, path.substr(0, end).c_str(), "", 0, &acl, ZOO_PERSISTENT,
          [](int, const char*, const void*) {}, nullptr);
    }
    if (path.empty()) path.push_back('/');
  }
  {
    const std::scoped_lock lock(mutex_);
    sent_.push_back({call, id});
  }
  if (start(call, path, data) == ZOK) return true;
  const std::scoped_lock lock(mutex_);
  sent_.pop_back();
  return false;
}

int Session::start(Call call, const std::string& path, std::string_view data) {
  switch (call) {
    case Call::make_root:
    case Call::create: {
      ACL_vector acl{static_cast<std::int32_t>(acl_.size()), acl_.data()};
      return zoo_acreate(
          handle_, path.c_str(), "", 0, &acl, call == Call::create ? ZOO_EPHEMERAL : ZOO_PERSISTENT,
          [](int code, const char*, const void* self) { complete(self, code); }, this);
    }
    case Call::watch:
    case Call::read:
      return zoo_aget(
          handle_, path.c_str(), call == Call::watch ? 1 : 0,
          [](int code, const char* value, int size, const Stat* stat, const void* self) {
            // Java's null has the size -1.
            complete(self, code, stat, size > 0 ? std::string_view(value, size) : "");
          },
          this);
    case Call::withdraw:
    case Call::clear:
      return zoo_adelete(
          handle_, path.c_str(), call == Call::withdraw ? 0 : -1,
          [](int code, const void* self) { complete(self, code); }, this);
    case Call::set:
      return zoo_aset(
          handle_, path.c_str(), data.data(), static_cast<int>(data.size()), 0,
          [](int code, const Stat*, const void* self) { complete(self, code); }, this);
  }
  return ZUNIMPLEMENTED;
}

void Session::complete(const void* self, int code, const Stat* stat,
                       std::string_view data) noexcept {
  const auto& session = *static_cast<const Session*>(self);
  std::unique_lock lock(session.mutex_);
  const Sent sent = std::move(session.sent_.front());
  session.sent_.pop_front();
  lock.unlock();
  session.observer_.on_result(session, sent.id,
                              {.call = sent.call,
                               .status = status_of(code),
                               .ours = stat != nullptr && stat->ephemeralOwner == session.id(),
                               .replied = stat != nullptr && stat->version != 0,
                               .text = code == ZOK ? data : zerror(code)});
}

// The handle has this one watcher, since each watcher would be told of every change of state.
void Session::notice(zhandle_t* handle, int type, int state, const char* path,
                     void* self) noexcept {
  const auto& session = *static_cast<const Session*>(self);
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
