#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "record/entry.hpp"
#include "redis/commands.hpp"
#include "redis/connection.hpp"
#include "redis/replies.hpp"

namespace fanhub::stream {

struct PageQuery {
  StreamTag stream;
  std::string key;
  EntryId after;
  std::size_t count;
  /// The entry at `after` is wanted too, as proof that the server has it.
  bool overlap = false;
  /// The stream is expected to have only grown, and by less than `count`. That needs `overlap`.
  bool expects_end = false;
};

/// A hash of an entry's names and values, or 0 if it has none.
std::size_t fingerprint_of(std::span<const std::string_view> words);

/// Appends an array of entries to `out`, stopping at one that did not fit the reply's memory.
/// Returns how many Redis sent.
std::size_t read_entries(redis::ReplyReader& replies, std::vector<Entry>& out);

/// Reads the reply to XINFO STREAM.
StreamInfo read_info(redis::ReplyReader& replies, std::string_view key);

/// Asks Redis for pages and reads its answers. A page must show its entries and its stream's
/// counters at one instant. MULTI ensures that; where that is refused, to a read-only user or by a
/// Redis whose memory is full, the counters are read before and after, and a page is dropped if
/// they differ. Each page has its own transaction, since a Cluster's cannot span slots.
///
/// A page that `expects_end` needs none: the counters are read after the entries, and it is dropped
/// unless they show that the stream still ends with these, and has lost none of them.
///
/// A page of a stream that ends before the place asked for is dropped too, and asked for again
/// together with the server's role, which can change while a link lasts.
class Pages {
 public:
  explicit Pages(const redis::Connection& connection) : connection_(connection) {}

  void ask(redis::Commands& commands, std::span<const PageQuery> queries) const;
  /// A query may get no page, and must then be asked for again. The pages last until the next
  /// call, and no longer than the replies. A key that is no stream throws, unless there is an
  /// `on_wrong_type` to hear of it.
  std::span<Page> read(
      redis::ReplyReader& replies, std::span<const PageQuery> queries,
      const std::function<void(const PageQuery&, const Error&)>& on_wrong_type = {});

 private:
  /// Where a page's entries are in `entries_`.
  struct Extent {
    std::size_t first = 0;
    std::size_t size = 0;
  };
  /// Reads the reply to XREAD, for a page that has its counters.
  Extent read_page(redis::ReplyReader& replies, const PageQuery& query, Page& page);
  /// Adds the page of a query that `expects_end`, if all is as expected.
  void read_expected(redis::ReplyReader& replies, const PageQuery& query);
  /// Moves to the transaction's results. Returns false if transactions are refused.
  bool enter_transaction(redis::ReplyReader& replies);

  const redis::Connection& connection_;
  bool transactions_ = true;
  bool asks_role_ = false;
  std::vector<Entry> entries_;
  std::vector<Page> pages_;
  std::vector<Extent> extents_;
};

}  // namespace fanhub::stream
