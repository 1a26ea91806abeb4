#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "runtime/key_reader.hpp"
#include "runtime/ledger.hpp"
#include "runtime/member_context.hpp"
#include "stream/page_size.hpp"

namespace fanhub {

/// Looks ahead of a group for an entry that fits. Until one has, the options are more likely to be
/// wrong than the entries, so the member takes no more and gives up none.
class FitSearch {
 public:
  FitSearch(const MemberContext& context, KeyReader& reader) : context_(context), reader_(reader) {}

  /// Looks at one more page after `misfit`.
  void step(redis::Connection& connection, const Poison& misfit, std::chrono::milliseconds block,
            const stream::Membership::Done& on_done, stream::Membership::Failure on_error);
  void note_failure(const Error& error) { size_.observe(error); }
  /// What is wrong, from the first page that had nothing fitting until something fits.
  [[nodiscard]] std::optional<std::string> problem() const {
    return reader_.fitted() ? std::nullopt : problem_;
  }

 private:
  const MemberContext& context_;
  KeyReader& reader_;
  stream::PageSize size_;
  std::optional<EntryId> after_;
  std::optional<std::string> problem_;
};

}  // namespace fanhub
