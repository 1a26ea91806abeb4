#pragma once

#include "sync/log.hpp"

namespace fanhub::bus {

/// Offers a log for the ZooKeeper client's own lines, for as long as this lives. The client's
/// callback cannot tell one handle from another, so the newest offer in the process gets them all.
class ClientLog {
 public:
  explicit ClientLog(Log& log);
  ~ClientLog();
  ClientLog(const ClientLog&) = delete;
  ClientLog& operator=(const ClientLog&) = delete;

  /// The client's callback.
  static void write(const char* message) noexcept;

 private:
  Log& log_;
};

}  // namespace fanhub::bus
