// One QP of a real device, against a peer that the test plays by hand:
//
//   Script s;
//   s.post_receive(1, 64);
//   s.in(send(kOnly, 0, bytes(5)));
//   s.out(ack(0).after(1));
//   s.completes(1);
//
// A script must account for every frame: one that is still unread when the next goes in, or when
// the script ends, fails it. Both directions start just below the PSN wrap, with path MTU 256.
#pragma once

#include <deque>

#include "test/packets/codec.h"
#include "test/support/post.h"
#include "test/support/world.h"

namespace uroce::packets {

using namespace std::chrono_literals;
using test::QpConfig;
using test::Where;

inline constexpr uint32_t kPeerQp = 0xABCDEF;
/// Where the QP's own requests go in the peer's memory.
constexpr Remote far(uint32_t offset = 0) { return {0x7000'0000'1000U + offset, 0x12345678}; }
/// QpConfig's ACK timeout, and the code and time of its RNR timer.
inline constexpr Duration kTimeout = 4096ns * (1 << 14);
inline constexpr uint8_t kRnrCode = 12;
inline constexpr Duration kRnrWait = 640us;

/// Most scripts spell out the standard, to which a device keeps only when told to.
enum class Manner : uint8_t { textbook, adaptive };

class Script {
 public:
  explicit Script(const QpConfig& settings = {}, const test::HostConfig& host_config = {},
                  Manner manner = Manner::textbook);
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  ~Script() noexcept(false);

  /// Through RESET back to `state`, with `config` as it is now and the first PSNs.
  void reconnect(ibv_qp_state state = IBV_QPS_RTS) const;
  /// A new QP for `config`, for what can only be chosen at creation.
  void recreate();
  /// Changes attributes and stays in RTS.
  void modify(ibv_qp_attr attr, int mask, Where where = {}) const;
  [[nodiscard]] test::Peer peer_end() const;
  /// What the wire holds for one of the QP's own PSNs, or for one of the peer's.
  static uint32_t our_psn(int32_t psn);
  static uint32_t peer_psn(int32_t psn);

  /// Several packets arrive in one burst.
  void in(const Packet& packet, Where where = {});
  void in(const std::vector<Packet>& burst, Where where = {});
  [[nodiscard]] Frame frame_of(Packet packet) const;
  void in_frame(Frame frame, Where where = {});

  /// The next frame has been sent, or is sent at once, and matches.
  void out(const Packet& expected, Where where = {});
  void out(const std::vector<Packet>& expected, Where where = {});
  /// Nothing is sent for `wait`, and then the packet is: soon enough to tell one timer code from
  /// the next.
  void out_after(Duration wait, const Packet& expected, Where where = {});
  void quiet(Duration duration = 0ns, Where where = {});
  /// Takes the frames that have been sent, whatever they are.
  std::vector<Packet> take_all();

  // Sends and WRITEs take the start of `source`. READs, atomics and receives fill `landing`.
  void post(test::Request request, Where where = {}) const {
    test::post(qp, std::move(request), where);
  }
  void post_send(uint64_t id, uint32_t size) const;
  void post_write(uint64_t id, uint32_t size) const;
  void post_read(uint64_t id, uint32_t size) const;
  void post_fetch_add(uint64_t id) const;
  void post_receive(uint64_t id, uint32_t size = 4 * kMtu, uint32_t offset = 0) const;

  /// The next completion is there already, or comes at once.
  ibv_wc completes(uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS, Where where = {});
  void no_completion(Where where = {}) const;
  /// The QP is in ERR, and `event` is the one event that it raised.
  void dies(std::optional<ibv_event_type> event = {}, Where where = {}) const;
  [[nodiscard]] uint64_t counter(std::string_view name) const { return host.counter(name); }

  test::World world;
  test::Host& host;
  test::Station& peer;
  /// Zero at first.
  test::Buffer& landing;
  /// Holds chunk(0), chunk(1) and so on.
  test::Buffer& source;
  QpConfig config;
  ibv_qp* qp = nullptr;
  /// Of the frames that go in.
  Envelope envelope;
  /// Of the last frame that was taken.
  Envelope last_envelope;
  /// What was sent to the peer's QP1. A script need not account for these.
  std::vector<Packet> management;

 private:
  struct Sent {
    Time at;
    Frame frame;
  };

  void settle();
  Packet take();
  [[nodiscard]] uint8_t transport() const;
  void require_all_read(Where where);

  std::deque<Sent> sent_;
};

/// A WRITE of 8 bytes from the peer.
inline Packet small_write(const Script& s, int32_t psn) {
  return write_only(psn, bytes(8), s.landing.remote());
}
/// What post_write() of 8 bytes sends.
inline Packet far_write(int32_t psn) { return write_only(psn, bytes(8), far()); }
/// Packets `from` to `count - 1` of a message whose first has `psn`. The last is a whole MTU.
std::vector<Packet> send_packets(int32_t psn, uint32_t count, uint32_t from = 0);
std::vector<Packet> write_packets(int32_t psn, Remote target, uint32_t count, uint32_t from = 0);
/// The answer to a READ of chunks `from` to `count - 1`, where chunk 0 has `psn`.
std::vector<Packet> responses(int32_t psn, uint32_t count, uint32_t from = 0);

}  // namespace uroce::packets
