// Watches sockets, feeds Redis, and checks that each socket gets exactly its records, in order.
//
//   load REDIS_PORT SERVER_PORT STRIDE END RATE SOCKETS_FILE ENTRIES_FILE tls|plain
//
// Each line of SOCKETS_FILE is PATH FIRST WIDTH ANSWERS REQUEST... That socket is owed WIDTH
// records in a row from the Id FIRST, and again every STRIDE, up to END. It sends its requests, of
// fanhub's protocol or Centrifuge's, and is open once ANSWERS subscriptions are confirmed. A path
// under /sse gets server-sent events, and any other a WebSocket.
//
// ENTRIES_FILE holds the last records' commands, each ended by a NUL. They are sent at RATE a
// second, or with RATE 0 at once. The program prints "ready" when the sockets are open, starts when
// it reads a line, and prints its figures as JSON.
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <memory>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

void require(bool condition, const char* otherwise) {
  if (!condition) throw std::runtime_error(otherwise);
}

void write_all(int socket, std::string_view bytes) {
  for (ssize_t sent = 0; !bytes.empty(); bytes.remove_prefix(static_cast<std::size_t>(sent))) {
    sent = ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    require(sent > 0, "cannot write");
  }
}

int dial(const std::string& port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(std::stoi(port)));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  const int socket = ::socket(AF_INET, SOCK_STREAM, 0);
  require(::connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
          "cannot connect");
  const int yes = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return socket;
}

// A client's frame, masked with zeros.
std::string frame(char first_byte, std::string_view payload) {
  const std::size_t size = payload.size();
  std::string head{first_byte, static_cast<char>(128 + std::min<std::size_t>(size, 126))};
  if (size >= 126) head += {static_cast<char>(size >> 8), static_cast<char>(size)};
  return head + std::string(4, 0) + std::string(payload);
}

class Link {
 public:
  Link(const std::string& port, SSL_CTX* tls) : socket_(dial(port)) {
    if (tls == nullptr) return;
    tls_.reset(::SSL_new(tls));
    ::SSL_set_fd(tls_.get(), socket_);
    require(::SSL_connect(tls_.get()) == 1, "a TLS handshake failed");
    ::fcntl(socket_, F_SETFL, O_NONBLOCK);
  }

  [[nodiscard]] int socket() const { return socket_; }

  void write(std::string_view bytes) {
    if (tls_) {
      const int size = static_cast<int>(bytes.size());
      require(::SSL_write(tls_.get(), bytes.data(), size) == size, "cannot write");
    } else {
      write_all(socket_, bytes);
    }
  }

  /// Empty if only a part of a TLS record has come.
  std::string_view read(std::span<char> buffer) {
    if (!tls_) {
      const ssize_t size = ::read(socket_, buffer.data(), buffer.size());
      require(size > 0, "the server dropped a socket");
      return {buffer.data(), static_cast<std::size_t>(size)};
    }
    // Only whole records are read, so that none stays in OpenSSL, where epoll cannot see it.
    std::size_t size = 0;
    for (std::size_t more = 0; buffer.size() - size >= SSL3_RT_MAX_PLAIN_LENGTH; size += more) {
      if (::SSL_read_ex(tls_.get(), &buffer[size], buffer.size() - size, &more) == 1) continue;
      require(::SSL_get_error(tls_.get(), 0) == SSL_ERROR_WANT_READ, "the server dropped a socket");
      break;
    }
    return {buffer.data(), size};
  }

 private:
  int socket_;
  std::unique_ptr<SSL, decltype(&::SSL_free)> tls_{nullptr, ::SSL_free};
};

struct Watcher {
  Link link;
  bool events = false;
  long first = 0;
  long width = 0;
  long answers = 0;
  std::vector<std::string> requests{};
  long taken = 0;
  bool greeted = false;
  std::string unread{};
};

class Load {
 public:
  explicit Load(const std::vector<std::string>& arguments)
      : redis_(dial(arguments.at(1))),
        stride_(std::stol(arguments.at(3))),
        end_(std::stol(arguments.at(4))),
        rate_(std::stod(arguments.at(5))) {
    write_all(redis_, "CLIENT REPLY OFF\r\n");
    std::ifstream entries(arguments.at(7));
    for (std::string entry; std::getline(entries, entry, '\0');) entries_.push_back(entry);

    std::ifstream sockets(arguments.at(6));
    if (arguments.at(8) == "tls") tls_.reset(::SSL_CTX_new(::TLS_client_method()));
    for (std::string line; std::getline(sockets, line);) open(arguments.at(2), line);
    while (opening_ > 0) poll(Seconds(1));
  }

  void run() {
    start_ = heard_ = Clock::now();
    for (std::size_t sent = 0; owed_ > 0 || sent < entries_.size();) {
      std::string due;
      while (sent < entries_.size() && (rate_ == 0 || wait_for(sent) <= Seconds(0))) {
        due += entries_[sent++];
      }
      write_all(redis_, rate_ == 0 && !due.empty() ? "MULTI\r\n" + due + "EXEC\r\n" : due);
      poll(sent < entries_.size() ? std::max(wait_for(sent), Seconds(0)) : Seconds(1));
    }
    std::ranges::sort(delays_);
    const auto percentile = [this](std::size_t percent) {
      return delays_.empty() ? 0 : 1000 * delays_[(delays_.size() - 1) * percent / 100];
    };
    std::cout << R"({"deliveries":)" << deliveries_ << R"(,"p50_ms":)" << percentile(50)
              << R"(,"p99_ms":)" << percentile(99) << "}\n";
  }

 private:
  [[nodiscard]] Seconds wait_for(std::size_t entry) const {
    return start_ + Seconds(static_cast<double>(entry) / rate_) - Clock::now();
  }

  void open(const std::string& port, const std::string& line) {
    Watcher watcher{.link = Link(port, tls_.get())};
    std::istringstream words(line);
    std::string path;
    words >> path >> watcher.first >> watcher.width >> watcher.answers;
    watcher.requests.assign(std::istream_iterator<std::string>(words), {});
    watcher.events = path.starts_with("/sse");
    const char* upgrade =
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    watcher.link.write("GET " + path + " HTTP/1.1\r\nHost: localhost\r\n" +
                       (watcher.events ? "" : upgrade) + "\r\n");
    epoll_event event{.events = EPOLLIN, .data = {.u64 = watchers_.size()}};
    ::epoll_ctl(poller_, EPOLL_CTL_ADD, watcher.link.socket(), &event);
    for (long id = watcher.first; id < watcher.first + watcher.width; ++id) {
      owed_ += (end_ - id + stride_ - 1) / stride_;
    }
    watchers_.push_back(std::move(watcher));
    // A few at a time, which no server's backlog refuses.
    for (++opening_; opening_ > 8;) poll(Seconds(1));
  }

  void poll(Seconds timeout) {
    require(Clock::now() - heard_ < Seconds(30), "the server has stalled");
    const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(timeout).count();
    const timespec wait{.tv_sec = nanoseconds / 1'000'000'000,
                        .tv_nsec = nanoseconds % 1'000'000'000};
    std::array<epoll_event, 128> events{};
    const int count = ::epoll_pwait2(poller_, events.data(), events.size(), &wait, nullptr);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0))) {
      receive(watchers_[event.data.u64]);
    }
  }

  void receive(Watcher& watcher) {
    std::string_view input = watcher.link.read(buffer_);
    heard_ = Clock::now();
    if (!watcher.unread.empty()) input = watcher.unread += input;
    if (const auto blank = watcher.greeted ? input.npos : input.find("\r\n\r\n");
        blank != input.npos) {
      require(input.starts_with(watcher.events ? "HTTP/1.1 200" : "HTTP/1.1 101"),
              "a handshake was refused");
      input.remove_prefix(blank + 4);
      watcher.greeted = true;
      for (const std::string& request : watcher.requests)
        watcher.link.write(frame('\x81', request));
      if (watcher.answers == 0) --opening_;
    }
    while (watcher.greeted &&
           (watcher.events ? take_line(watcher, input) : take_frame(watcher, input)))
      continue;
    watcher.unread = std::string(input);
  }

  bool take_line(Watcher& watcher, std::string_view& input) {
    const std::size_t size = input.find('\n');
    if (size == input.npos) return false;
    require(!input.starts_with("event:"), "there was a gap");
    if (input.starts_with("data:")) take_message(watcher, input.substr(0, size));
    input.remove_prefix(size + 1);
    return true;
  }

  bool take_frame(Watcher& watcher, std::string_view& input) {
    if (input.size() < 2) return false;
    std::size_t size = static_cast<unsigned char>(input[1]);
    const std::size_t head = size < 126 ? 2 : size == 126 ? 4 : 10;
    if (input.size() < head) return false;
    if (head > 2) size = 0;
    for (const char byte : input.substr(2, head - 2)) {
      size = (size * 256) + static_cast<unsigned char>(byte);
    }
    if (input.size() < head + size) return false;
    const std::string_view payload = input.substr(head, size);
    if (input[0] == '\x89') {
      watcher.link.write(frame('\x8a', payload));
    } else {
      require(input[0] == '\x81', "the server closed a socket");
      // Centrifuge puts many messages in a frame, one on each line.
      for (std::size_t start = 0, stop = 0; start < size; start = stop + 1) {
        stop = std::min(payload.find('\n', start), size);
        take_message(watcher, payload.substr(start, stop - start));
      }
    }
    input.remove_prefix(head + size);
    return true;
  }

  void take_message(Watcher& watcher, std::string_view json) {
    constexpr std::string_view key = R"(Id":)";
    const auto has = [json](std::string_view part) { return json.contains(part); };
    // A capital is quicker to find than a quote.
    for (auto at = json.find(key, 1); at != json.npos; at = json.find(key, at + 1)) {
      if (json[at - 1] != '"') continue;
      check(watcher, json.substr(at + key.size()));
      return;
    }
    if (json == "{}") {
      watcher.link.write(frame('\x81', json));  // Centrifuge's ping and pong.
    } else if (has(R"("op":"subscribed")") || has(R"("subscribe":)")) {
      if (--watcher.answers == 0) --opening_;
    } else if (!has(R"("op":"position")") && !has(R"("connect":)")) {
      throw std::runtime_error("the server sent " + std::string(json));
    }
  }

  /// `rest` is a record from its Id's digits on.
  void check(Watcher& watcher, std::string_view rest) {
    long id = -1;
    std::from_chars(rest.begin(), rest.end(), id);
    const auto [round, place] = std::div(watcher.taken++, watcher.width);
    require(id == watcher.first + (round * stride_) + place && rest.ends_with('}'),
            "a record was lost, repeated or damaged");
    --owed_;
    ++deliveries_;
    // Counted from when the entry was due, so that a late sender hides nothing.
    if (const long entry = id - (end_ - std::ssize(entries_)); rate_ > 0 && entry >= 0) {
      delays_.push_back(Seconds(heard_ - start_).count() - (static_cast<double>(entry) / rate_));
    }
  }

  int redis_;
  int poller_ = ::epoll_create1(0);
  long stride_;
  long end_;
  double rate_;
  std::unique_ptr<SSL_CTX, decltype(&::SSL_CTX_free)> tls_{nullptr, ::SSL_CTX_free};
  std::vector<std::string> entries_;
  std::vector<Watcher> watchers_;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{1} << 20);
  std::vector<double> delays_;
  long opening_ = 0;
  long owed_ = 0;
  long deliveries_ = 0;
  Clock::time_point start_;
  Clock::time_point heard_ = Clock::now();
};

}  // namespace

int main(int count, char** arguments) {
  try {
    Load load({arguments, arguments + count});
    std::cout << "ready\n" << std::flush;
    std::cin.get();
    load.run();
  } catch (const std::exception& error) {
    std::cerr << "load: " << error.what() << '\n';
    return 1;
  }
}
