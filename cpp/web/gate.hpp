#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/signal.hpp"
#include "web/terms.hpp"
#include "web/upgrade.hpp"

namespace fanhub::web {

/// A request that the application is to allow or refuse.
struct Petition {
  std::int64_t id = 0;
  std::string target;
  Headers headers;
  /// The address that it came from.
  std::string client;
};

/// The petitions that the application has still to take. Thread-safe.
class Petitions final : public Signal {
 public:
  void add(Petition petition);
  void withdraw(std::int64_t id);
  /// The oldest.
  std::optional<Petition> take();

 private:
  [[nodiscard]] bool ready() const override { return !waiting_.empty(); }

  std::map<std::int64_t, Petition> waiting_;
};

/// Keeps requests waiting while the application decides on them.
class Gate {
 public:
  /// With no grant, the request is refused.
  using OnAnswer = std::function<void(const std::optional<Grant>&)>;

  explicit Gate(std::shared_ptr<Petitions> petitions) : petitions_(std::move(petitions)) {}

  /// Gives the petition its id, and returns that.
  std::int64_t ask(Petition petition, OnAnswer on_answer);
  /// These two ignore an id that is not waiting.
  void answer(std::int64_t id, const std::optional<Grant>& grant);
  void withdraw(std::int64_t id);

 private:
  std::shared_ptr<Petitions> petitions_;
  std::map<std::int64_t, OnAnswer> waiting_;
  std::int64_t last_id_ = 0;
};

}  // namespace fanhub::web
