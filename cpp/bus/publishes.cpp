#include "bus/publishes.hpp"

#include <utility>

namespace fanhub::bus {

void Publishes::add(Publish publish) {
  if (!backend_.connected()) {
    held_.push_back(std::move(publish));
    return;
  }
  const Publish& sent = sent_.emplace_back(std::move(publish));
  backend_.send(Call::set, sent.id, sent.reply);
}

void Publishes::reject(const Publish& publish) {
  ++unclaimed_;
  publish.answer->succeed(false);
}

void Publishes::on_result(const Result& result) {
  Publish publish = std::move(sent_.front());
  sent_.pop_front();
  if (result.status == Status::ok) {
    ++taken_;
    publish.answer->succeed(true);
  } else if (result.status == Status::lost) {
    retry(std::move(publish));
  } else if (publish.doubtful) {
    end_in_doubt(publish);
  } else if (result.status == Status::missing || result.status == Status::changed) {
    reject(publish);
  } else {
    publish.answer->fail(refusal(result, "write to " + settings_.root + '/' + publish.id));
  }
}

void Publishes::on_connected() {
  for (Publish& publish : std::exchange(held_, {})) add(std::move(publish));
}

void Publishes::on_session_end(const std::optional<Error>& error) {
  for (Publish& publish : std::exchange(sent_, {})) retry(std::move(publish));
  if (!error) return;
  for (const Publish& publish : std::exchange(held_, {})) {
    if (publish.doubtful) {
      end_in_doubt(publish);
    } else {
      publish.answer->fail(*error);
    }
  }
}

void Publishes::retry(Publish publish) {
  if (std::exchange(publish.doubtful, true)) {
    end_in_doubt(publish);
  } else {
    add(std::move(publish));
  }
}

void Publishes::end_in_doubt(const Publish& publish) {
  ++unknown_;
  publish.answer->fail(Error(Fault::unknown_outcome, "lost the connection to ZooKeeper at " +
                                                         settings_.name + ", so the reply to '" +
                                                         publish.id +
                                                         "' may or may not have been delivered"));
}

void Publishes::report(Stats& stats) const {
  stats["published"] = taken_;
  stats["unclaimed"] = unclaimed_;
  stats["unknown"] = unknown_;
}

}  // namespace fanhub::bus
