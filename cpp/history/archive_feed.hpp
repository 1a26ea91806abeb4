#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>

#include "archive/file_entries.hpp"
#include "sync/signal.hpp"

namespace fanhub {

/// An archive's files on their way from the Python thread that opens them to the thread that reads
/// a range. It holds one at a time. It is ready when it has room for one, or is closed.
class ArchiveFeed final : public Signal {
 public:
  using ManifestPtr = std::shared_ptr<const archive::Manifest>;
  struct File {
    /// Its place in the archive. The newest file may come again, with more entries.
    std::uint64_t number = 0;
    ManifestPtr manifest;
    /// Null if it has none that are wanted.
    std::shared_ptr<archive::FileEntries> entries;
    /// An estimate, from 0 to 1, of how much of the reading is done after it.
    double share = 0;
  };

  // For the thread that opens files.

  /// The newest file's manifest, which says where Redis takes over; or null if there is no file.
  /// It comes before the files of a reading that goes backwards, and after those of any other.
  void set_newest(ManifestPtr manifest);
  void put(File file);
  void finish();
  [[nodiscard]] bool closed() const;

  // For the reader. These two throw once the feed is closed.

  ManifestPtr newest();
  /// Nothing after the last. No file is opened before the first call.
  std::optional<File> next();

  void close();

 private:
  [[nodiscard]] bool ready() const override { return closed_ || (wanted_ && !file_); }

  std::condition_variable given_;
  std::optional<ManifestPtr> newest_;
  std::optional<File> file_;
  bool wanted_ = false;
  bool finished_ = false;
  bool closed_ = false;
};

}  // namespace fanhub
