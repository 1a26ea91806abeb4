#include "history/archive_feed.hpp"

#include <utility>

#include "history/table_channel.hpp"

namespace fanhub {

void ArchiveFeed::set_newest(ManifestPtr manifest) {
  const Lock held = lock();
  newest_ = std::move(manifest);
  given_.notify_one();
}

void ArchiveFeed::put(File file) {
  const Lock held = lock();
  file_ = std::move(file);
  given_.notify_one();
}

void ArchiveFeed::finish() {
  const Lock held = lock();
  finished_ = true;
  given_.notify_one();
}

bool ArchiveFeed::closed() const {
  const Lock held = lock();
  return closed_;
}

ArchiveFeed::ManifestPtr ArchiveFeed::newest() {
  Lock held = lock();
  given_.wait(held, [this] { return closed_ || newest_; });
  if (closed_ || !newest_) throw cancellation();
  return *newest_;
}

std::optional<ArchiveFeed::File> ArchiveFeed::next() {
  Lock held = lock();
  if (!std::exchange(wanted_, true)) {
    wake_waiters(std::move(held));
    held = lock();
  }
  given_.wait(held, [this] { return closed_ || finished_ || file_; });
  if (closed_) throw cancellation();
  std::optional<File> file = std::exchange(file_, std::nullopt);
  wake_waiters(std::move(held));
  return file;
}

void ArchiveFeed::close() {
  Lock held = lock();
  closed_ = true;
  given_.notify_one();
  wake_waiters(std::move(held));
}

}  // namespace fanhub
