// Watches WebSockets, feeds Redis, and checks that each socket gets exactly its records, in order.
//
//   load REDIS_PORT SERVER_PORT STRIDE END RATE SOCKETS_FILE ENTRIES_FILE
//
// Each line of SOCKETS_FILE is a path and the Id of that socket's first record; its others follow
// every STRIDE, up to END. ENTRIES_FILE holds the last records' commands, each ended by a NUL.
// They are sent at RATE a second, or with RATE 0 at once. The program prints "ready" when the
// sockets are open, starts when it reads a line, and prints its figures as JSON.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <fstream>
#include <iostream>
#include <span>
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

struct Watcher {
  int socket = -1;
  long expects = 0;
  bool open = false;
  std::string unread;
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
    std::string path;
    for (long first = 0; sockets >> path >> first;) open(arguments.at(2), path, first);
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

  void open(const std::string& port, const std::string& path, long first) {
    const int socket = dial(port);
    write_all(socket, "GET " + path + " HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n" +
                          "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
                          "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n");
    epoll_event event{.events = EPOLLIN, .data = {.u64 = watchers_.size()}};
    ::epoll_ctl(poller_, EPOLL_CTL_ADD, socket, &event);
    watchers_.push_back({.socket = socket, .expects = first, .unread = {}});
    owed_ += (end_ - first + stride_ - 1) / stride_;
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
    const ssize_t size = ::read(watcher.socket, buffer_.data(), buffer_.size());
    require(size > 0, "the server dropped a socket");
    heard_ = Clock::now();
    std::string_view input(buffer_.data(), static_cast<std::size_t>(size));
    if (!watcher.unread.empty()) input = watcher.unread += input;
    if (const auto blank = watcher.open ? input.npos : input.find("\r\n\r\n");
        blank != input.npos) {
      require(input.starts_with("HTTP/1.1 101"), "a handshake was refused");
      input.remove_prefix(blank + 4);
      watcher.open = true;
      --opening_;
    }
    while (watcher.open && take_frame(watcher, input)) continue;
    watcher.unread = std::string(input);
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
      const std::string pong{'\x8a', static_cast<char>(size + 128), 0, 0, 0, 0};
      write_all(watcher.socket, pong + std::string(payload));
    } else {
      require(input[0] == '\x81', "the server closed a socket");
      check(watcher, payload);
    }
    input.remove_prefix(head + size);
    return true;
  }

  void check(Watcher& watcher, std::string_view json) {
    constexpr std::string_view key = R"("Id":)";
    const std::string_view digits = json.substr(json.find(key) + key.size());
    long id = -1;
    std::from_chars(digits.begin(), digits.end(), id);
    require(id == watcher.expects && json.ends_with('}'), "a record was lost, repeated or damaged");
    watcher.expects += stride_;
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
