#include "position/continuity.hpp"

#include <gtest/gtest.h>

#include "fakes.hpp"

namespace fanhub::testing {
namespace {

constexpr std::uint64_t today = 1'800'000'000'000;

FakeStream stream_of(std::uint64_t first, std::uint64_t last) {
  FakeStream stream;
  for (std::uint64_t ms = first; ms <= last; ++ms) stream.add({.ms = ms}, "7", "v");
  return stream;
}

Continuity read(const FakeStream& stream, const Cursor& cursor, std::size_t count = 100) {
  return check_continuity(cursor, stream.read(cursor.mark.id, count)->page);
}

Continuity read(const FakeStream& stream, Mark mark) { return read(stream, Cursor{.mark = mark}); }

std::string_view reason(const Continuity& continuity) {
  return continuity.gap ? continuity.gap->reason() : "none";
}

TEST(Continuity, TrimmingWhatWasReadIsNoGap) {
  FakeStream stream = stream_of(1, 10);
  stream.trim_to(5);
  const Continuity continuity = read(stream, Mark{.id = {.ms = 5}, .count = 5});
  EXPECT_EQ(reason(continuity), "none");
  EXPECT_EQ(continuity.base, 5);
  EXPECT_EQ(continuity.next.mark, (Mark{.id = {.ms = 10}, .count = 10}));
}

TEST(Continuity, TrimmingOneMoreIsAGap) {
  FakeStream stream = stream_of(1, 10);
  stream.trim_to(4);
  const Continuity continuity = read(stream, Mark{.id = {.ms = 5}, .count = 5});
  EXPECT_EQ(reason(continuity), "trimmed");
  EXPECT_FALSE(continuity.rewound);
  EXPECT_EQ(continuity.base, 6);
}

TEST(Continuity, WithoutACountATrimmedStartIsUnsure) {
  FakeStream stream = stream_of(3, 10);
  EXPECT_EQ(reason(read(stream, Mark{.id = {.ms = 1}, .basis = Mark::Basis::time})), "none");
  stream.trim_to(4);
  EXPECT_EQ(reason(read(stream, Mark{.id = {.ms = 1}, .basis = Mark::Basis::time})), "unsure");
  EXPECT_EQ(reason(read(stream, Mark{.id = {}, .basis = Mark::Basis::oldest})), "none");
}

TEST(Continuity, ANewStreamThatHasOutgrownTheOldOneIsAReset) {
  const Continuity continuity = read(stream_of(20, 60), Mark{.id = {.ms = 5}, .count = 5});
  EXPECT_EQ(reason(continuity), "reset");
  EXPECT_EQ(continuity.next.mark.basis, Mark::Basis::oldest);
}

TEST(Continuity, ANewStreamIsNoticedWithoutACountUnlessAUserChoseTheId) {
  const FakeStream stream = stream_of(20, 30);
  EXPECT_EQ(reason(read(stream, Mark{.id = {.ms = 5}})), "reset");
  EXPECT_EQ(reason(read(stream, Mark{.id = {.ms = 5}, .basis = Mark::Basis::given})), "none");
}

TEST(Continuity, ANewStreamWithLowerIdsIsReadFromItsStart) {
  const Continuity continuity = read(stream_of(1, 3), Mark{.id = {.ms = today}, .count = 2});
  EXPECT_EQ(reason(continuity), "reset");
  EXPECT_EQ(continuity.next.mark.basis, Mark::Basis::oldest);
}

TEST(Continuity, AnOlderCopyIsNotReadAgain) {
  FakeStream copy = stream_of(today, today + 4);
  const Mark mark{.id = {.ms = today + 9}, .count = 10};
  EXPECT_EQ(read(copy, mark).next.mark, (Mark{.id = {.ms = today + 4}}));

  for (std::uint64_t i = 20; i < 40; ++i) copy.add({.ms = today + i}, "7", "new");
  const Continuity continuity = read(copy, mark);
  EXPECT_EQ(reason(continuity), "reset");
  EXPECT_EQ(continuity.next.mark, (Mark{.id = mark.id}));
}

TEST(Continuity, ANewStreamWithinTheOldOnesIdsIsNoOlderCopy) {
  const FakeStream old = stream_of(today, today + 9);
  const Cursor cursor = Cursor::at({.id = {.ms = today + 9}, .count = 10}, old.info());
  EXPECT_EQ(read(stream_of(today + 2, today + 4), cursor).next.mark.basis, Mark::Basis::oldest);
  EXPECT_EQ(read(stream_of(today - 2, today + 4), cursor).next.mark.basis, Mark::Basis::oldest);

  FakeStream trimmed_copy = stream_of(today, today + 4);
  trimmed_copy.trim_to(3);
  EXPECT_EQ(read(trimmed_copy, cursor).next.mark, (Mark{.id = {.ms = today + 4}}));
}

TEST(Continuity, AReplicaIsWaitedForAndNeverReadAgain) {
  const Cursor cursor{.mark = {.id = {.ms = today + 9}, .count = 10}};
  const auto owned = stream_of(today, today + 4).read(cursor.mark.id, 100);
  owned->page.short_replica = owned->page.may_be_late = true;
  Continuity continuity = check_continuity(cursor, owned->page);
  EXPECT_TRUE(continuity.late);
  EXPECT_EQ(reason(continuity), "none");
  EXPECT_EQ(continuity.next.mark, cursor.mark);

  owned->page.may_be_late = false;
  continuity = check_continuity(cursor, owned->page);
  EXPECT_EQ(reason(continuity), "reset");
  EXPECT_EQ(continuity.next.mark.id, cursor.mark.id);
}

TEST(Continuity, HolesAreOneGapAsSoonAsTheCountsShowThem) {
  FakeStream stream = stream_of(1, 100);
  stream.trim_between(1, 50);
  const Continuity first = read(stream, Cursor{.mark = {.id = {.ms = 20}, .count = 20}}, 10);
  EXPECT_EQ(reason(first), "trimmed");
  EXPECT_FALSE(first.rewound);
  const Continuity last = read(stream, first.next);
  EXPECT_EQ(reason(last), "none");
  EXPECT_EQ(last.next.mark, (Mark{.id = {.ms = 100}, .count = 100}));
}

TEST(Continuity, HolesThatShowOnlyAtTheEndSayWhereTheyMayBegin) {
  FakeStream stream = stream_of(1, 100);
  stream.trim_between(41, 44);
  const Continuity first = read(stream, Cursor{.mark = {.id = {.ms = 40}, .count = 40}}, 10);
  EXPECT_EQ(reason(first), "none");
  const Continuity last = read(stream, first.next);
  EXPECT_EQ(reason(last), "trimmed");
  EXPECT_EQ(last.gap.value_or(Gap{}).after(), EntryId{.ms = 40});
}

TEST(Continuity, HolesThatWereReadAreNoGap) {
  FakeStream stream = stream_of(1, 100);
  stream.trim_between(1, 40);
  EXPECT_EQ(reason(read(stream, Mark{.id = {.ms = 40}, .count = 40})), "none");
}

TEST(Continuity, ATimeToComeIsWaitedFor) {
  const Mark mark{.id = {.ms = 50}, .basis = Mark::Basis::time};
  const Continuity continuity = read(stream_of(1, 10), mark);
  EXPECT_EQ(reason(continuity), "none");
  EXPECT_EQ(continuity.next.mark, mark);
}

}  // namespace
}  // namespace fanhub::testing
