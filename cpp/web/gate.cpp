#include "web/gate.hpp"

#include <utility>

namespace fanhub::web {

void Petitions::add(Petition petition) {
  Lock held = lock();
  const std::int64_t id = petition.id;
  waiting_.emplace(id, std::move(petition));
  announce(std::move(held));
}

void Petitions::withdraw(std::int64_t id) {
  const Lock held = lock();
  waiting_.erase(id);
}

std::optional<Petition> Petitions::take() {
  const Lock held = lock();
  if (waiting_.empty()) return std::nullopt;
  return std::move(waiting_.extract(waiting_.begin()).mapped());
}

std::int64_t Gate::ask(Petition petition, OnAnswer on_answer) {
  petition.id = ++last_id_;
  waiting_.emplace(last_id_, std::move(on_answer));
  petitions_->add(std::move(petition));
  return last_id_;
}

void Gate::answer(std::int64_t id, const std::optional<Grant>& grant) {
  if (const auto found = waiting_.extract(id)) found.mapped()(grant);
}

void Gate::withdraw(std::int64_t id) {
  petitions_->withdraw(id);
  waiting_.erase(id);
}

}  // namespace fanhub::web
