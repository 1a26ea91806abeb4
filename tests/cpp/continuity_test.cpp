#include "hub/continuity.hpp"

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

Verdict read(const FakeStream& stream, Mark mark, bool same_link = true) {
  const auto owned = stream.read(mark.id, 100);
  owned->page.same_link = same_link;
  return judge({.mark = mark}, owned->page);
}

std::string_view reason(const Verdict& verdict) {
  return verdict.gap ? verdict.gap->reason() : "none";
}

TEST(Continuity, TrimmingWhatWasReadIsNoGap) {
  FakeStream stream = stream_of(1, 10);
  stream.trim_to(5);
  const Verdict verdict = read(stream, {.id = {.ms = 5}, .count = 5});
  EXPECT_EQ(reason(verdict), "none");
  EXPECT_EQ(verdict.base, 5);
  EXPECT_EQ(verdict.next.mark, (Mark{.id = {.ms = 10}, .count = 10}));
}

TEST(Continuity, TrimmingOneMoreIsAGap) {
  FakeStream stream = stream_of(1, 10);
  stream.trim_to(4);
  const Verdict verdict = read(stream, {.id = {.ms = 5}, .count = 5});
  EXPECT_EQ(reason(verdict), "trimmed");
  EXPECT_FALSE(verdict.rewound);
  EXPECT_EQ(verdict.base, 6);
}

TEST(Continuity, WithoutACountATrimmedStartIsUnsure) {
  FakeStream stream = stream_of(3, 10);
  EXPECT_EQ(reason(read(stream, {.id = {.ms = 1}, .basis = Mark::Basis::time})), "none");
  stream.trim_to(4);
  EXPECT_EQ(reason(read(stream, {.id = {.ms = 1}, .basis = Mark::Basis::time})), "unsure");
  EXPECT_EQ(reason(read(stream, {.id = {}, .basis = Mark::Basis::oldest})), "none");
}

TEST(Continuity, ANewStreamThatHasOutgrownTheOldOneIsAReset) {
  const Verdict verdict = read(stream_of(20, 60), {.id = {.ms = 5}, .count = 5});
  EXPECT_EQ(reason(verdict), "reset");
  EXPECT_EQ(verdict.next.mark.basis, Mark::Basis::oldest);
}

TEST(Continuity, ANewStreamIsNoticedWithoutACountUnlessAUserChoseTheId) {
  const FakeStream stream = stream_of(20, 30);
  EXPECT_EQ(reason(read(stream, {.id = {.ms = 5}})), "reset");
  EXPECT_EQ(reason(read(stream, {.id = {.ms = 5}, .basis = Mark::Basis::given})), "none");
}

TEST(Continuity, ANewStreamWithLowerIdsIsReadFromItsStart) {
  const Verdict verdict = read(stream_of(1, 3), {.id = {.ms = today}, .count = 2}, false);
  EXPECT_EQ(reason(verdict), "reset");
  EXPECT_EQ(verdict.next.mark.basis, Mark::Basis::oldest);
}

TEST(Continuity, AnOlderCopyIsNotReadAgain) {
  FakeStream copy = stream_of(today, today + 4);
  const Mark mark{.id = {.ms = today + 9}, .count = 10};
  EXPECT_EQ(read(copy, mark, false).next.mark, (Mark{.id = {.ms = today + 4}}));

  for (std::uint64_t i = 20; i < 40; ++i) copy.add({.ms = today + i}, "7", "new");
  const Verdict verdict = read(copy, mark, false);
  EXPECT_EQ(reason(verdict), "reset");
  EXPECT_EQ(verdict.next.mark, (Mark{.id = mark.id}));
}

TEST(Continuity, ATimeToComeIsWaitedFor) {
  const Mark mark{.id = {.ms = 50}, .basis = Mark::Basis::time};
  const Verdict verdict = read(stream_of(1, 10), mark);
  EXPECT_EQ(reason(verdict), "none");
  EXPECT_EQ(verdict.next.mark, mark);
}

}  // namespace
}  // namespace fanhub::testing
