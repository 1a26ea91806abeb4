// Writes records of two subscriptions, messages and pings to a socket whose peer reads in seeded
// fits and starts. The peer must find whole frames, each kind in order, and nothing after the close
// frame. With two streams, each event must have a whole position spliced into it.
#include "server/outbox.hpp"

#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <boost/asio/executor_work_guard.hpp>
#include <random>

#include "fakes.hpp"
#include "position/since.hpp"
#include "server/ws/frames.hpp"

namespace fanhub::testing {
namespace {

/// The kinds of text frame. Each holds its kind's letter and its number within that kind.
constexpr std::string_view frame_kinds = "abm";
constexpr std::size_t message_kind = 2;

struct Setup {
  std::size_t budget = std::size_t{1} << 30;
  std::size_t streams = 1;
  std::size_t longest = 6000;
};

class OutboxModel final : public Outbox::Owner {
 public:
  OutboxModel(unsigned seed, const Setup& setup)
      : random_(seed), setup_(setup), hub_(make_settings(setup), log_, [] {}) {
    for (std::size_t s = 0; s < setup.streams; ++s)
      hub_.scanner().begin(key_at(s), streams_[s].info());
    for (const char* const topic : {"a", "b"}) {
      SubscriptionSpec spec = spec_to({topic});
      spec.feed_key.format = setup.streams == 1 ? bare_frames(false) : event_frames(false).plain;
      outbox_.subscriptions().start(outbox_.subscriptions().add(std::move(spec)));
    }
    outbox_.open();
  }
  OutboxModel(const OutboxModel&) = delete;
  OutboxModel& operator=(const OutboxModel&) = delete;
  ~OutboxModel() override {
    outbox_.subscriptions().leave();
    ::close(ends_[1]);
  }

  void act_for(int steps) {
    for (int step = 0; step < steps && !::testing::Test::HasFailure(); ++step) act();
  }

  void expect_everything() {
    settle();
    EXPECT_EQ(received_, sent_);
    EXPECT_EQ(pings_received_, pings_sent_);
    EXPECT_EQ(figure(hub_, "buffered_bytes"), 0);
  }

  void expect_a_clean_close() {
    send(Opcode::close, "bye");
    act_for(50);
    settle();
    EXPECT_TRUE(closed_);
    EXPECT_EQ(input_, "");
  }

  /// How often the socket was found full.
  int blocks = 0;

 private:
  static HubSettings make_settings(const Setup& setup) {
    HubSettings settings = settings_for(setup.streams);
    settings.max_buffer = 30'000;
    settings.max_buffered = setup.budget;
    return settings;
  }

  ClientSocket connect() {
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends_.data()), 0);
    const int smallest = 1;
    ::setsockopt(ends_[0], SOL_SOCKET, SO_SNDBUF, &smallest, sizeof smallest);
    return {Socket(io_.get_executor(), SocketProtocol(AF_UNIX, 0), ends_[0]), nullptr};
  }

  std::shared_ptr<void> keep_alive() override { return nullptr; }
  void on_flushed() override {}
  void on_released() override {}
  void on_drop() override { ADD_FAILURE() << "the socket was dropped"; }
  void on_end(EndReason /*why*/) override { ADD_FAILURE() << "the hub ended a subscription"; }
  void fail(const std::exception& error) override { ADD_FAILURE() << error.what(); }

  void act() {
    const auto roll = random_() % 100;
    if (roll < 30) {
      const std::size_t kind = random_() % 2;
      const EntryId id{.ms = written_.size() + 1};
      written_.emplace(std::pair(kind, sent_[kind]), id);
      streams_[kind % setup_.streams].add(id, {frame_kinds[kind]}, next_text(kind));
    } else if (roll < 42) {
      const std::size_t s = random_() % setup_.streams;
      read_live(hub_, streams_[s], s, 1 + (random_() % 5));
    } else if (roll < 52) {
      catch_up(hub_, streams_, 1 + (random_() % 5));
    } else if (roll < 56 && !outbox_.closed()) {
      send(Opcode::text, next_text(message_kind));
    } else if (roll < 59 && !outbox_.closed()) {
      outbox_.ping();
      ++pings_sent_;
    } else if (roll < 85) {
      receive(1 + (random_() % 4000));
    } else {
      let_outbox_run();
    }
    blocks += outbox_.blocked_since() ? 1 : 0;
  }

  std::string next_text(std::size_t kind) {
    const std::size_t padding = random_() % (random_() % 8 == 0 ? setup_.longest : 150);
    return '#' + std::string(1, frame_kinds[kind]) + std::to_string(sent_[kind]++) +
           std::string(padding, '.');
  }

  void send(Opcode opcode, std::string_view payload) {
    Bytes frame;
    write_frame(frame, opcode, payload);
    outbox_.send_message(frame.view());
  }

  void let_outbox_run() {
    io_.poll();
    if (outbox_.needs_flush()) outbox_.flush();
  }

  void settle() {
    for (int quiet = 0; quiet < 3;) {
      for (std::size_t s = 0; s < setup_.streams; ++s) read_live(hub_, streams_[s], s, 1000);
      const bool busy = catch_up(hub_, streams_, 5);
      let_outbox_run();
      quiet = receive(100'000) || busy ? 0 : quiet + 1;
    }
  }

  bool receive(std::size_t most) {
    std::string bytes(most, '\0');
    const ssize_t size = ::read(ends_[1], bytes.data(), most);
    if (size <= 0) return false;
    input_.append(bytes, 0, static_cast<std::size_t>(size));
    while (take_frame()) continue;
    return true;
  }

  bool take_frame() {
    const auto byte = [this](std::size_t i) -> std::size_t {
      return static_cast<unsigned char>(input_[i]);
    };
    if (input_.size() < 2) return false;
    const std::size_t head = byte(1) == 126 ? 4 : 2;
    if (input_.size() < head) return false;
    const std::size_t size = head == 4 ? (byte(2) * 256) + byte(3) : byte(1);
    if (input_.size() < head + size) return false;
    check_frame(static_cast<Opcode>(byte(0)), input_.substr(head, size));
    input_.erase(0, head + size);
    return !::testing::Test::HasFailure();
  }

  void check_frame(Opcode opcode, const std::string& payload) {
    ASSERT_FALSE(closed_) << "a frame followed the close frame";
    if (opcode == Opcode::close) {
      closed_ = true;
    } else if (opcode == Opcode::ping) {
      ++pings_received_;
    } else {
      ASSERT_EQ(opcode, Opcode::text);
      const std::size_t mark = payload.find('#');
      ASSERT_EQ(mark, payload.rfind('#')) << "one frame was written inside another";
      const std::size_t kind = frame_kinds.find(payload.at(mark + 1));
      ASSERT_EQ(std::stoul(payload.substr(mark + 2)), received_.at(kind)++);
      if (setup_.streams > 1 && kind != message_kind) check_position(payload, kind);
    }
  }

  void check_position(std::string_view event, std::size_t kind) {
    constexpr std::string_view label = R"(,"pos":")";
    ASSERT_TRUE(event.starts_with(R"({"op":"event")") && event.ends_with(R"("}})")) << event;
    event.remove_prefix(event.find(label) + label.size());
    const Start start = parse_since(event.substr(0, event.find('"')), hub_.settings().streams);
    ASSERT_TRUE(start.in(key_at(0)) && start.in(key_at(1)));
    EXPECT_EQ(start.in(key_at(kind)).value_or(Mark{}).id, written_.at({kind, received_[kind] - 1}));
  }

  std::mt19937 random_;
  Setup setup_;
  Log log_;
  Hub hub_;
  std::array<FakeStream, 2> streams_;
  /// By kind and number.
  std::map<std::pair<std::size_t, std::size_t>, EntryId> written_;
  asio::io_context io_{1};
  asio::executor_work_guard<Executor> work_{io_.get_executor()};
  std::array<int, 2> ends_{};
  Outbox outbox_{connect(), hub_, *this, false};

  std::string input_;
  std::array<std::size_t, 3> sent_{};
  std::array<std::size_t, 3> received_{};
  int pings_sent_ = 0;
  int pings_received_ = 0;
  bool closed_ = false;
};

void explore_outbox(const Setup& setup, void (OutboxModel::*end)()) {
  int blocks = 0;
  for (unsigned seed = 1; seed <= 60 && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    OutboxModel model(seed, setup);
    model.act_for(1000);
    (model.*end)();
    blocks += model.blocks;
  }
  EXPECT_GT(blocks, 1000);
}

TEST(Outbox, EverythingArrivesInWholeFrames) {
  explore_outbox({}, &OutboxModel::expect_everything);
}
TEST(Outbox, SheddingInsideAFrameLosesNothing) {
  explore_outbox({.budget = 8000}, &OutboxModel::expect_everything);
}
TEST(Outbox, PrefixesAreSplicedIntoSmallAndLargeRecords) {
  explore_outbox({.streams = 2, .longest = 2 * max_copied_bytes}, &OutboxModel::expect_everything);
}
TEST(Outbox, SheddingInsideASplicedFrameLosesNothing) {
  explore_outbox({.budget = 8000, .streams = 2}, &OutboxModel::expect_everything);
}
TEST(Outbox, TheCloseFrameIsWholeAndLast) {
  explore_outbox({}, &OutboxModel::expect_a_clean_close);
}

}  // namespace
}  // namespace fanhub::testing
