// A socket's life, a line for each step: "+TOPIC" adds a record, "?" reads a page for whoever is
// catching up, "!" sends what waits, and anything else is a request of the /ws protocol.
// No record may come twice, and none that the client may not read.

#include "web/request.hpp"

#include <set>

#include "base/error.hpp"
#include "cpp/fakes.hpp"
#include "fuzz/fuzz.hpp"
#include "web/selection.hpp"

using namespace fanhub;

namespace {

class Client final : public web::Outlet {
 public:
  Client() { hub_.scanner().begin(0, stream_.info()); }
  ~Client() override { lanes_.leave(); }

  void add(std::string_view topic) {
    stream_.add({.ms = stream_.size() + 1}, std::string(topic), "v");
    hub_.scanner().read_live(stream_.read(hub_.live_id(0), 1)->page);
  }

  void catch_up() {
    if (const auto request = hub_.scanner().next_request()) {
      hub_.scanner().read_requested(*request, stream_.read(request->from.mark.id, 2)->page);
    }
  }

  void drain() {
    for (const auto& lane : lanes_.all()) {
      while (!lane->backlog().empty()) {
        if (const auto gap = lane->backlog().take_gap()) {
          may_repeat_ = true;
          selection_.note_gap(*lane, *gap);
        }
        if (const auto slice = lane->backlog().take(1)) check(*slice);
      }
      lanes_.progressed(*lane);
    }
    lanes_.merge();
  }

  void ask(const web::Request& request) {
    if (request.op == web::Request::Op::unsubscribe) {
      may_repeat_ = true;
      selection_.remove(request.keys);
    } else if (request.op == web::Request::Op::subscribe) {
      try {
        const auto added = selection_.add(request.keys, request.options);
        if (added.lane != nullptr) lanes_.release(*added.lane);
      } catch (const Error& error) {
        require(error.fault() == Fault::invalid_value);
      }
    }
  }

 private:
  std::shared_ptr<void> keep_alive() override { return nullptr; }
  bool offer(web::Lane& lane, std::span<const Slice> slices) override {
    const bool room = lane.backlog().has_room();
    if (room) lane.backlog().put(slices);
    return room;
  }
  void wake() override {}
  void drop() override {}
  void end(Ending /*why*/) override {}

  void check(const Slice& slice) {
    const Packed record(slice.bytes().data());
    require(allowed_.matches(record.topic()));
    if (slice.run->stream != no_stream) require(seen_.insert(record.id()).second || may_repeat_);
  }

  static HubSettings settings() {
    HubSettings settings = testing::settings_for({"A"});
    settings.retain = "";
    settings.max_buffer = 600;
    return settings;
  }

  const Selector allowed_{{"7"}, {"a"}};
  testing::FakeStream stream_;
  Log log_;
  Hub hub_{settings(), log_, [] {}};
  web::Lanes lanes_{hub_, *this};
  web::Selection selection_{hub_, lanes_, allowed_, pack};
  std::set<EntryId> seen_;
  bool may_repeat_ = false;
};

}  // namespace

void fuzz(std::string_view input) {
  Client client;
  while (!input.empty()) {
    const std::string_view line = take_until(input, '\n');
    if (line.starts_with('+')) {
      client.add(line.substr(1));
    } else if (line == "?") {
      client.catch_up();
    } else if (line == "!") {
      client.drain();
    } else {
      client.ask(web::parse_request(line));
    }
  }
  client.drain();
}
