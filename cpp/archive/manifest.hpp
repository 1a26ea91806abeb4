#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "position/position.hpp"
#include "record/layout.hpp"

namespace fanhub::archive {

/// What one of an archive's files says of itself. docs/archive.md gives the format, which must stay
/// readable.
struct Manifest {
  /// Entries after one id and through another may be missing.
  struct Gap {
    EntryId after;
    EntryId until;
    std::string reason;
  };
  /// The reason of a gap that was there before the archive began.
  static constexpr std::string_view earlier = "earlier";

  struct Stream {
    /// Where the previous file left off.
    EntryId after{};
    /// The file's first and last entries of this stream, or 0-0.
    EntryId first{};
    EntryId last{};
    /// Where the next file goes on.
    Mark mark = Mark::origin();
    /// It had a prefix, and has gone. The next file does not name it.
    bool ended = false;
    std::vector<Gap> gaps{};
  };

  /// Throws if the text is damaged, or is of a later format.
  static Manifest parse(std::string_view json);
  [[nodiscard]] std::string text() const;

  /// Becomes the manifest of this file and the next together, if one file can hold both.
  bool absorb(const Manifest& next);
  /// That of a file which follows this one, and has nothing in it yet.
  [[nodiscard]] Manifest successor() const;
  /// The greatest time in any id that it names.
  [[nodiscard]] std::uint64_t latest_ms() const;
  [[nodiscard]] std::size_t streams_with_entries() const;

  /// Days since 1970, of all of its entries' ids.
  std::int64_t day = 0;
  /// As `topic_options_of` gives them, for the layout by which its column `topic` was filled.
  std::string topic_options;
  /// By key: all that were being archived, even if this file has nothing of theirs.
  std::map<std::string, Stream, std::less<>> streams;
};

/// Text that is equal for layouts that give an entry the same topics.
std::string topic_options_of(const Layout& layout);
/// Days since 1970, up to the end of the year 9999.
std::int64_t day_of(EntryId id);
/// A stream's key as the column `stream` has it. One that is not UTF-8 is in hexadecimal.
std::string stream_name(std::string_view key);

}  // namespace fanhub::archive
