#pragma once

#include <zookeeper/zookeeper.h>

#include <cstdint>
#include <deque>
#include <latch>
#include <mutex>
#include <string>
#include <vector>

#include "bus/calls.hpp"
#include "bus/client_log.hpp"
#include "bus/settings.hpp"

namespace fanhub::bus {

/// One handle of the ZooKeeper client, which reconnects by itself until its session expires.
/// Making one looks up names, and destroying one joins its threads, so both may block.
class ZooKeeperSession {
 public:
  enum class State : std::uint8_t { connected, cut_off, expired };

  /// Called on the client's one thread for callbacks, in the order in which things happened.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void on_state(const ZooKeeperSession& session, State state) = 0;
    virtual void on_result(const ZooKeeperSession& session, const std::string& id,
                           const Result& result) = 0;
    virtual void on_change(const ZooKeeperSession& session, const std::string& id) = 0;
  };

  ZooKeeperSession(const Settings& settings, Observer& observer, Log& log);
  ~ZooKeeperSession();
  ZooKeeperSession(const ZooKeeperSession&) = delete;
  ZooKeeperSession& operator=(const ZooKeeperSession&) = delete;

  /// The observer hears nothing until this is called, which must be done exactly once.
  void begin() { begun_.count_down(); }
  /// Never blocks. False if the session has ended.
  bool send(Call call, const std::string& id, std::string_view data);
  /// Keeps a withdrawal or a clearing for `flush`, which sends those of one kind in as few
  /// transactions as it can. Each still gets a result of its own. One thread at a time.
  void gather(Call call, const std::string& id) { gathered(call).push_back(id); }
  bool flush(Call call);

  [[nodiscard]] std::int64_t id() const { return zoo_client_id(handle_)->client_id; }
  /// As the server granted it.
  [[nodiscard]] Seconds timeout() const { return Seconds(zoo_recv_timeout(handle_) / 1000.0); }

 private:
  struct Sent {
    Call call;
    std::vector<std::string> ids;
    std::vector<zoo_op_result_t> results{};
  };

  std::vector<std::string>& gathered(Call call) {
    return call == Call::withdraw ? withdrawals_ : clearings_;
  }
  bool submit(Sent sent, std::string_view data);
  int start(Sent& sent, std::string_view data);
  int make_node(const std::string& path, int mode, string_completion_t completion);
  int remove(Sent& sent);
  [[nodiscard]] std::string path_of(const std::string& id) const;
  static void complete(const void* self, int code, const Stat* stat = nullptr,
                       std::string_view data = {}) noexcept;
  static void notice(zhandle_t* handle, int type, int state, const char* path, void* self) noexcept;

  const Settings& settings_;
  Observer& observer_;
  ClientLog log_;
  std::vector<AclEntry> grants_;
  std::vector<ACL> acl_;
  std::vector<std::string> withdrawals_;
  std::vector<std::string> clearings_;
  std::latch begun_{1};
  // Results come in order. The client may drop callbacks as it closes, so they own nothing.
  std::mutex mutex_;
  std::deque<Sent> sent_;
  zhandle_t* handle_ = nullptr;
};

}  // namespace fanhub::bus
