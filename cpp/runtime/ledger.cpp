#include "runtime/ledger.hpp"

#include <utility>

#include "record/json_writer.hpp"
#include "record/packed.hpp"

namespace fanhub {

struct Ledger::Shared {
  /// Once anyone has seen it lapse, and so may have dropped a delivery, it stays lapsed.
  bool valid() {
    const queue::Time limit = until;
    if (limit != queue::Time::max() && queue::Time::clock::now() > limit) ended = true;
    return !ended;
  }

  template <class Change>
  void tell(Change change) {
    std::unique_lock lock(mutex);
    const bool first = done.empty() && poison.empty();
    change();
    lock.unlock();
    if (first && !ended) on_news();
  }

  std::function<void()> on_news;
  std::atomic<queue::Time> until = queue::Time::max();
  std::atomic<bool> ended = false;
  std::atomic<std::size_t> bytes = 0;
  std::mutex mutex;
  std::vector<EntryId> done;
  std::vector<Poison> poison;
  /// Only for the I/O thread.
  Bytes scratch;
};

/// Its record follows it in one allocation, which another thread will have to free.
class Ledger::Ticket final : public queue::Delivery {
 public:
  static void* operator new(std::size_t size, std::string_view packed) {
    return ::operator new(size + packed.size());
  }
  // NOLINTNEXTLINE(misc-new-delete-overloads): the default one would be told the wrong size
  static void operator delete(void* memory) { ::operator delete(memory); }

  Ticket(std::shared_ptr<Shared> shared, std::string_view packed) : shared_(std::move(shared)) {
    char* const tail = reinterpret_cast<char*>(this) + sizeof(Ticket);
    copy_text(packed, tail);
    bytes = std::string_view(tail, packed.size());
    shared_->bytes += bytes.size();
  }
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() override { shared_->bytes -= bytes.size(); }

  [[nodiscard]] bool current() const override { return shared_->valid(); }

  void done() override {
    shared_->tell([this] { shared_->done.push_back(Packed(bytes.data()).id()); });
  }

  void bury(const std::string& reason) override {
    std::vector<Field> fields;
    const Record record = Packed(bytes.data()).unpack(fields);
    Bytes json;
    write_json(json, record.fields);
    shared_->tell([&] {
      shared_->poison.push_back(
          {.id = record.id, .reason = reason, .json = std::string(json.view())});
    });
  }

 private:
  std::shared_ptr<Shared> shared_;
};

Ledger::Ledger(bool in_order, std::function<void()> on_news)
    : in_order_(in_order), shared_(std::make_shared<Shared>()) {
  shared_->on_news = std::move(on_news);
}

Ledger::~Ledger() { shared_->ended = true; }

void Ledger::extend(queue::Time until) { shared_->until = until; }
bool Ledger::valid() const { return shared_->valid(); }
std::size_t Ledger::bytes() const { return shared_->bytes; }

void Ledger::enter(EntryId id, bool settled) {
  if (!settled) open_.insert(id);
  if (settled || in_order_) order_.push_back(id);
}

std::unique_ptr<queue::Delivery> Ledger::issue(const Record& record) {
  shared_->scratch.clear();
  pack(shared_->scratch, record);
  const std::string_view packed = shared_->scratch.view();
  return std::unique_ptr<Ticket>(new (packed) Ticket(shared_, packed));
}

void Ledger::settle(EntryId id) {
  if (open_.erase(id) > 0 && !in_order_) order_.push_back(id);
}

void Ledger::collect(std::deque<Poison>& poison) {
  std::unique_lock lock(shared_->mutex);
  const std::vector<EntryId> done = std::exchange(shared_->done, {});
  for (Poison& each : std::exchange(shared_->poison, {})) poison.push_back(std::move(each));
  lock.unlock();
  for (const EntryId id : done) settle(id);
}

void Ledger::take_settled(std::vector<EntryId>& ids) {
  while (!order_.empty() && !(in_order_ && open_.contains(order_.front()))) {
    ids.push_back(order_.front());
    order_.pop_front();
  }
}

}  // namespace fanhub
