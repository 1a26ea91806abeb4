#include "server/origin_policy.hpp"

#include <algorithm>
#include <array>
#include <boost/asio/ip/address.hpp>
#include <utility>

#include "base/text.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

bool listed(const std::vector<std::string>& list, std::string_view value) {
  return std::ranges::any_of(
      list, [value](std::string_view item) { return item == "*" || same_letters(item, value); });
}

bool is_own(std::string_view origin, std::string_view host) {
  // Behind a proxy the request's own scheme is not known, so either will do.
  for (const auto& [scheme, default_port] :
       {std::pair<std::string_view, std::string_view>{"http://", ":80"}, {"https://", ":443"}}) {
    if (!origin.starts_with(scheme)) continue;
    if (host.ends_with(default_port)) host.remove_suffix(default_port.size());
    return !host.empty() && same_letters(origin.substr(scheme.size()), host);
  }
  return false;
}

std::string_view without_port(std::string_view host) {
  if (!host.starts_with('[')) return take_until(host, ':');
  host.remove_prefix(1);
  return take_until(host, ']');
}

bool is_loopback(std::string_view name) {
  boost::system::error_code not_an_address;
  const auto address = boost::asio::ip::make_address(std::string(name), not_an_address);
  return not_an_address ? same_letters(name, "localhost") : address.is_loopback();
}

}  // namespace

OriginPolicy::OriginPolicy(std::vector<std::string> origins, std::vector<std::string> hosts,
                           Log& log)
    : origins_(std::move(origins)), hosts_(std::move(hosts)), log_(log) {}

std::optional<std::string> OriginPolicy::check_origin(std::string_view origin,
                                                      std::string_view host) const {
  if (is_own(origin, host) || listed(origins_, origin)) return std::nullopt;
  return refuse("origin", "the Origin " + quote(origin) + " is not this server's, " + quote(host) +
                              "; to allow it, add it to origins");
}

std::optional<std::string> OriginPolicy::check_host(std::string_view host) const {
  const std::string_view name = without_port(host);
  if (is_loopback(name) || listed(hosts_, name)) return std::nullopt;
  return refuse("host",
                "the Host " + quote(host) + " is not loopback; to allow it, add it to hosts");
}

std::optional<std::string> OriginPolicy::check_header(std::string_view name) const {
  constexpr std::string_view family = "X-Forwarded-";
  constexpr std::array<std::string_view, 5> others{"Forwarded", "Via", "X-Real-IP",
                                                   "CF-Connecting-IP", "True-Client-IP"};
  if (!same_letters(name.substr(0, family.size()), family) &&
      std::ranges::none_of(others, [name](auto other) { return same_letters(name, other); })) {
    return std::nullopt;
  }
  return refuse("proxy",
                "the request came through a proxy (it has " + quote(name) +
                    "); set authorize, or public to serve everyone who can reach the proxy");
}

std::string OriginPolicy::refuse(std::string_view kind, const std::string& why) const {
  log_.write(Level::warning, kind, [&] { return "refused a request: " + why; });
  return why;
}

}  // namespace fanhub
