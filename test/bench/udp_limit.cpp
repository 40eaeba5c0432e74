// The most that UDP sockets carry with no protocol on them, under the options of the UDP port.
//
// As in link_limit.cpp, the stream copies each payload in, checksums it with ISA-L, sends it,
// checksums it again and copies it out. Every datagram has as many segments as fit. Results are
// printed as uroce-testpmd does.
#include <isa-l/crc.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include <cstdio>
#include <memory>

#include "pmd/udp/control_messages.h"
#include "pmd/udp/icrc_change.h"
#include "pmd/udp/receive_socket.h"
#include "roce/wire/headers.h"
#include "roce/wire/inet.h"

namespace uroce::bench {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr size_t kMessageSize = 65536;
constexpr size_t kMaxDatagramSize = 65507;
constexpr size_t kMostInFlight = 512 * 1024;
constexpr Seconds kWarmUp{0.02};
constexpr Seconds kLongestSilence{10};

/// A datagram from the sink says how many segments it has taken. An empty one stops the sink.
using Credit = uint32_t;

class Sockets {
 public:
  Sockets(const udp::Options& options, const IpAddress& peer)
      : endpoint_(options.name),
        in_(udp::open_receive_socket(endpoint_, options)),
        out_(endpoint_.open_socket()),
        peer_(endpoint_.socket_address(peer, wire::kRocePort)) {
    if (!endpoint_.bind(out_, 0)) refuse_with_errno("cannot bind the sending socket");
    set_socket_option(out_.get(), IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    set_socket_option(out_.get(), SOL_SOCKET, SO_SNDBUF, 1 << 20);
  }

  [[nodiscard]] size_t capacity() const { return udp::receive_capacity(in_); }

  void send(MutableBytes data, uint16_t segment_size = 0) {
    iovec piece{data.data(), data.size()};
    udp::ControlBuffer control;
    msghdr message{&peer_, sizeof peer_, &piece, 1, &control};
    udp::add_control_message(message, IPPROTO_UDP, UDP_SEGMENT, segment_size);
    if (sendmsg(out_.get(), &message, 0) < 0) refuse_with_errno("cannot send");
  }

  /// Spins until a datagram comes.
  Bytes receive() {
    for (const auto start = Clock::now(); Clock::now() - start < kLongestSilence;) {
      const ssize_t size = recv(in_.get(), buffer_.data(), buffer_.size(), 0);
      if (size >= 0) return {buffer_.data(), static_cast<size_t>(size)};
    }
    refuse(ETIMEDOUT, "the other end is silent, or a datagram was dropped");
  }

 private:
  udp::Endpoint endpoint_;
  Descriptor in_;
  Descriptor out_;
  sockaddr_storage peer_;
  std::vector<uint8_t> buffer_ = std::vector<uint8_t>(kMaxDatagramSize);
};

/// One end's message, visited a payload at a time. A segment has room for a BTH and an ICRC.
class Stream {
 public:
  Stream(Sockets& sockets, size_t payload_size) : sockets_(sockets), payload_size_(payload_size) {}

  /// Returns how many payloads arrived.
  uint64_t send_for(Seconds time) {
    const size_t segments = std::min(udp::kMaxSegments, kMaxDatagramSize / segment_size());
    const size_t window = std::min(sockets_.capacity(), kMostInFlight) / segment_size();
    std::vector<uint8_t> datagram(segments * segment_size());
    uint64_t sent = 0;
    uint64_t arrived = 0;
    for (const auto end = Clock::now() + time; Clock::now() < end; sent += segments) {
      while (sent > arrived && sent - arrived + segments > window) arrived += take_credit();
      for (size_t at = sizeof(wire::Bth); at < datagram.size(); at += segment_size()) {
        const uint8_t* payload = next_payload();
        std::memcpy(&datagram[at], payload, payload_size_);
        store(&datagram[at + payload_size_], crc32_gzip_refl(0, payload, payload_size_));
      }
      sockets_.send(datagram, static_cast<uint16_t>(segment_size()));
    }
    while (arrived < sent) arrived += take_credit();
    return arrived;
  }

  void sink() {
    for (Bytes datagram; !(datagram = sockets_.receive()).empty();) {
      if (datagram.size() % segment_size() != 0) refuse(EIO, "the ends have different sizes");
      for (size_t at = sizeof(wire::Bth); at < datagram.size(); at += segment_size()) {
        const uint8_t* payload = &datagram[at];
        if (crc32_gzip_refl(0, payload, payload_size_) != load<uint32_t>(payload + payload_size_)) {
          refuse(EIO, "a segment was damaged");
        }
        std::memcpy(next_payload(), payload, payload_size_);
      }
      std::array<uint8_t, sizeof(Credit)> credit;
      store(credit.data(), static_cast<Credit>(datagram.size() / segment_size()));
      sockets_.send(credit);
    }
  }

 private:
  [[nodiscard]] size_t segment_size() const {
    return sizeof(wire::Bth) + payload_size_ + wire::kIcrcSize;
  }
  Credit take_credit() { return load<Credit>(sockets_.receive().data()); }
  uint8_t* next_payload() {
    if (offset_ + payload_size_ > message_.size()) offset_ = 0;
    return &message_[std::exchange(offset_, offset_ + payload_size_)];
  }

  Sockets& sockets_;
  size_t payload_size_;
  size_t offset_ = 0;
  alignas(4096) std::array<uint8_t, kMessageSize> message_{};
};

void run(const std::vector<std::string>& words) {
  if (words.size() != 6 || (words[0] != "stream" && words[0] != "sink")) {
    refuse(EINVAL, "usage: bench-udp-limit stream|sink ADDRESS PEER SIZE SECONDS BUFFER");
  }
  const std::optional<IpAddress> peer = IpAddress::parse(words[2]);
  const size_t size = std::stoul(words[3]);
  const Seconds time(std::stod(words[4]));
  if (!peer || size == 0 || size > wire::kMaxPathMtu || !(time.count() > 0 && time.count() <= 60)) {
    refuse(EINVAL, "PEER must be an address, SIZE 1 to 4096, and SECONDS at most 60");
  }
  Sockets sockets({words[1], static_cast<uint32_t>(std::stoul(words[5]))}, *peer);
  const auto stream = std::make_unique<Stream>(sockets, size);
  std::fputs("listening\n", stderr);
  if (words[0] == "sink") return stream->sink();
  stream->send_for(kWarmUp);
  const auto start = Clock::now();
  const auto bits = static_cast<double>(stream->send_for(time) * size * 8);
  std::printf("{\"runs\": [{\"gigabits_per_second\": %f}]}\n",
              bits / Seconds(Clock::now() - start).count() / 1e9);
  sockets.send({});
}

}  // namespace
}  // namespace uroce::bench

int main(int argc, char** argv) {
  try {
    uroce::bench::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench-udp-limit: %s\n", error.what());
    return 1;
  }
}
