#include "redis/sentinels.hpp"

#include <utility>

#include "base/text.hpp"

namespace fanhub::redis {
namespace {

constexpr std::chrono::milliseconds watch_period(500);

Address own_address(Address address, const Sentinel& sentinel) {
  address.credentials = sentinel.credentials;
  address.credential_requests = nullptr;
  address.database = 0;
  return address;
}

}  // namespace

Sentinels::Sentinels(const Executor& executor, const Address& address, const Sentinel& sentinel)
    : service_(sentinel.service),
      probe_(executor, own_address(address, sentinel)),
      timer_(executor) {}

void Sentinels::find(OnMaster on_master, std::function<void(const Error&)> on_error) {
  watcher_.reset();
  if (probe_.busy()) probe_.stop();
  ask(std::move(on_master), [on_error = std::move(on_error)](const Error& error) {
    const std::string_view advice =
        error.fault() == Fault::access ? " (see sentinel_username and sentinel_password)" : "";
    on_error(Error(error.fault(),
                   "no Sentinel named the master" + std::string(advice) + ": " + error.what()));
  });
}

void Sentinels::watch(const OnMaster& on_master) {
  watcher_ = std::make_shared<OnMaster>(on_master);
  after(timer_, watch_period, [this, weak = std::weak_ptr(watcher_)] {
    const auto watcher = weak.lock();
    if (!watcher) return;
    watch(*watcher);
    // While no Sentinel answers, the master that is known stays.
    if (!probe_.busy()) ask(*watcher, [](const Error&) {});
  });
}

void Sentinels::stop() {
  watcher_.reset();
  timer_.cancel();
  probe_.stop();
}

void Sentinels::ask(OnMaster on_master, std::function<void(const Error&)> on_error) {
  const auto on_reply = [this, on_master = std::move(on_master)](ReplyReader reply,
                                                                 const Node& node) {
    if (reply.array() != 2) {
      throw Error(Fault::redis, node.name() + " knows no master called \"" + service_ + '"');
    }
    Node master{.host = std::string(reply.text())};
    master.port = parse_number<std::uint16_t>(reply.text()).value_or(0);
    on_master(master);
  };
  probe_.ask({.command = {"SENTINEL", "get-master-addr-by-name", service_},
              .on_reply = on_reply,
              .on_error = std::move(on_error)});
}

}  // namespace fanhub::redis
