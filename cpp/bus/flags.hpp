#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include "base/text_map.hpp"
#include "bus/settings.hpp"
#include "os/asio.hpp"
#include "redis/connection.hpp"
#include "sync/log.hpp"

namespace fanhub::bus {

/// The keys in Redis that say which requests have a listener. They are a hint, so nothing here
/// fails, and nobody is kept waiting by a Redis that is down or silent. When it returns, or has
/// restarted, the flags are set again. Lives on its executor's thread.
class Flags {
 public:
  /// Told whether Redis said no. One that is down or silent has not.
  using Then = std::function<void(bool no)>;

  Flags(const Executor& executor, const redis::Address& address, const Settings& settings,
        Log& log);

  /// Without `replace`, Redis says no if the flag exists.
  void raise(const std::string& id, Seconds life, bool replace, Then then);
  /// Without `remove`, it is only forgotten.
  void lower(const std::string& id, bool remove);
  /// Redis says no if the flag is missing.
  void check(const std::string& id, Then then);
  /// Calls back once all that came before has been answered, or is not worth waiting for.
  void flush(std::function<void()> then);

  /// Thread-safe.
  [[nodiscard]] bool healthy() const { return health_ == Health::good; }

 private:
  enum class Health : std::uint8_t { good, silent, down };

  void set(const std::string& key, Clock::time_point expiry, bool replace, Then then);
  void ask(std::initializer_list<std::string_view> words, Then then);
  void send();
  void on_replies(redis::ReplyReader replies);
  void on_trouble(Health health, const std::string& problem);
  void keep_ticking();
  void tick();
  [[nodiscard]] bool idle() const { return callers_.empty() && next_callers_.empty(); }
  [[nodiscard]] std::string key_of(const std::string& id) const;

  const Settings& settings_;
  Log& log_;
  redis::Connection connection_;
  Timer timer_;
  /// By key, when each expires.
  TextMap<Clock::time_point> raised_;
  /// One batch is under way while the next gathers. Each command has a place for its caller.
  redis::Commands next_;
  std::vector<Then> next_callers_;
  std::vector<Then> callers_;
  std::atomic<Health> health_ = Health::good;
  std::uint64_t link_number_ = 0;
  Clock::time_point last_lowered_;
  /// Since the last batch was sent.
  int ticks_ = 0;
  bool ticking_ = false;
};

}  // namespace fanhub::bus
