#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace fanhub {

/// The bytes that a hub's subscribers keep alive between them, which the budget limits. Any thread
/// may give them back.
using BufferedBytes = std::atomic<std::size_t>;

/// A share of the budget, held until this is destroyed.
class Charge {
 public:
  explicit Charge(std::shared_ptr<BufferedBytes> budget) : budget_(std::move(budget)) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { set(0); }

  void set(std::size_t bytes) {
    // Unsigned arithmetic wraps, so this subtracts as well.
    if (bytes != bytes_) budget_->fetch_add(bytes - bytes_, std::memory_order_relaxed);
    bytes_ = bytes;
  }
  [[nodiscard]] const std::shared_ptr<BufferedBytes>& budget() const { return budget_; }

 private:
  std::shared_ptr<BufferedBytes> budget_;
  std::size_t bytes_ = 0;
};

}  // namespace fanhub
