#include "test/packets/script.h"

#include <algorithm>
#include <exception>

#include "roce/wire/ids.h"

namespace uroce::packets {
namespace {

constexpr Psn kOurFirstPsn{0xFFFFFC};
constexpr Psn kPeerFirstPsn{0xFFFFFE};
/// What "at once" allows: well below the shortest RNR wait.
constexpr Duration kMoment = 4us;
constexpr uint32_t kSourceSize = 512 * kMtu;

template <class T>
void default_to(std::optional<T>& field, const std::optional<T>& value) {
  if (!field) field = value;
}

test::HostConfig in_manner(test::HostConfig config, Manner manner) {
  if (manner == Manner::textbook) {
    config.device.flags |= UROCE_DEVICE_TEXTBOOK_RECOVERY | UROCE_DEVICE_NO_CONGESTION_CONTROL;
  }
  return config;
}

}  // namespace

Script::Script(const QpConfig& settings, const test::HostConfig& host_config, Manner manner)
    : host(world.add_host(in_manner(host_config, manner))),
      peer(world.fabric().add_station(host_config.station)),
      landing(host.buffer),
      source(host.add_buffer(kSourceSize)),
      config(settings),
      envelope{.source_mac = peer.mac(),
               .destination_mac = host.station.mac(),
               .vlan = host_config.station.vlan_id,
               .source = peer.address(config.gid),
               .destination = host.station.address(config.gid)} {
  world.set_poll_interval(20ns);
  source.write(0, bytes(kSourceSize));
  config.mtu = IBV_MTU_256;
  config.psn = kOurFirstPsn.value();
  recreate();
  world.fabric().set_filter([this](test::Station& /*sender*/, Frame& frame) {
    if (Packet packet = decode(frame).packet; packet.qp == 1U) {
      management.push_back(std::move(packet));
    } else {
      sent_.push_back({world.now(), frame});
    }
    return test::Fate::drop;
  });
}

Script::~Script() noexcept(false) {
  if (std::uncaught_exceptions() == 0) quiet();
}

test::Peer Script::peer_end() const {
  return {peer.address(config.gid), kPeerQp, kPeerFirstPsn.value()};
}

uint32_t Script::our_psn(int32_t psn) { return (kOurFirstPsn + psn).value(); }
uint32_t Script::peer_psn(int32_t psn) { return (kPeerFirstPsn + psn).value(); }

void Script::reconnect(ibv_qp_state state) const {
  test::move_to(qp, IBV_QPS_RESET);
  if (state >= IBV_QPS_INIT) test::must(test::to_init(config).apply(qp));
  if (state >= IBV_QPS_RTR) test::must(test::to_rtr(config, peer_end()).apply(qp));
  if (state >= IBV_QPS_RTS) test::must(test::to_rts(config).apply(qp));
}

void Script::recreate() {
  if (qp != nullptr) test::must(uroce_destroy_qp(qp));
  qp = test::create_qp(host, config);
  reconnect();
}

void Script::modify(ibv_qp_attr attr, int mask, Where where) const {
  attr.qp_state = IBV_QPS_RTS;
  test::must(uroce_modify_qp(qp, &attr, mask | IBV_QP_STATE), where);
}

uint8_t Script::transport() const {
  if (config.type == IBV_QPT_RC) return 0x00;
  if (config.type == IBV_QPT_UC) return 0x20;
  return config.type == IBV_QPT_UD ? 0x60 : 0xA0;
}

Frame Script::frame_of(Packet packet) const {
  const bool unfinished = std::ranges::count(std::array{0, 1, 6, 7}, packet.opcode) != 0;
  default_to(packet.ack_request, {!unfinished && !packet.is_response()});
  default_to(packet.transport, {transport()});
  default_to(packet.qp, {qp->qp_num});
  default_to(packet.source_qp, {kPeerQp});
  default_to(packet.migrated, {true});
  default_to(packet.syndrome, {kNoCredits});
  default_to(packet.msn, {0});
  const Psn first = packet.is_response() ? kOurFirstPsn : kPeerFirstPsn;
  packet.psn = static_cast<int32_t>((first + packet.psn).value());
  return encode(envelope, packet);
}

void Script::settle() { world.run_for(kMoment); }

void Script::require_all_read(Where where) {
  if (!sent_.empty()) where.fail("the QP sent ", take(), ", which the script does not expect");
}

void Script::in_frame(Frame frame, Where where) {
  require_all_read(where);
  host.station.inject(std::move(frame));
  settle();
}

void Script::in(const Packet& packet, Where where) { in_frame(frame_of(packet), where); }

void Script::in(const std::vector<Packet>& burst, Where where) {
  require_all_read(where);
  for (const Packet& packet : burst) host.station.inject(frame_of(packet));
  settle();
}

Packet Script::take() {
  auto [its_envelope, packet] = decode(sent_.front().frame);
  sent_.pop_front();
  last_envelope = its_envelope;
  CHECK(last_envelope.source_port >= 0xC000);
  CHECK_EQ(last_envelope.source_mac, host.station.mac());
  packet.psn = Psn(packet.psn) - (packet.is_response() ? kPeerFirstPsn : kOurFirstPsn);
  return packet;
}

std::vector<Packet> Script::take_all() {
  settle();
  std::vector<Packet> all;
  while (!sent_.empty()) all.push_back(take());
  return all;
}

void Script::out(const Packet& expected, Where where) {
  if (sent_.empty()) settle();
  if (sent_.empty()) where.fail("the QP did not send ", expected);
  const Packet actual = take();
  Packet wanted = expected;
  default_to(wanted.transport, {transport()});
  default_to(wanted.qp, {kPeerQp});
  default_to(wanted.ack_request, actual.ack_request);
  default_to(wanted.migrated, actual.migrated);
  default_to(wanted.msn, actual.msn);
  if (actual.source_qp) default_to(wanted.source_qp, {qp->qp_num});
  if (actual.syndrome <= kNoCredits) default_to(wanted.syndrome, actual.syndrome);
  if (actual != wanted) where.fail("the QP sent ", actual, ", not ", expected);
}

void Script::out(const std::vector<Packet>& expected, Where where) {
  for (const Packet& packet : expected) out(packet, where);
}

void Script::out_after(Duration wait, const Packet& expected, Where where) {
  require_all_read(where);
  // The timer started with the last step of the script, a moment ago.
  const Time start = world.now() - kMoment;
  if (!world.run_until([this] { return !sent_.empty(); }, wait * 5 / 4)) {
    where.fail("the QP did not send ", expected, " within ", wait.count(), " ns and a quarter");
  }
  const Duration waited = sent_.front().at - start;
  if (waited < wait) where.fail("the QP waited ", waited.count(), " ns, not ", wait.count());
  settle();
  out(expected, where);
}

void Script::quiet(Duration duration, Where where) {
  world.run_for(std::max(duration, kMoment));
  require_all_read(where);
}

void Script::post_send(uint64_t id, uint32_t size) const {
  post({.id = id, .sges = {source.sge(0, size)}});
}

void Script::post_write(uint64_t id, uint32_t size) const {
  post({id, IBV_WR_RDMA_WRITE, {source.sge(0, size)}, far()});
}

void Script::post_read(uint64_t id, uint32_t size) const {
  post({id, IBV_WR_RDMA_READ, {landing.sge(0, size)}, far()});
}

void Script::post_fetch_add(uint64_t id) const {
  post({.id = id,
        .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
        .sges = {landing.sge(0, 8)},
        .remote = far(),
        .compare_add = 1});
}

void Script::post_receive(uint64_t id, uint32_t size, uint32_t offset) const {
  if (config.srq != nullptr) return test::post_receive(config.srq, id, {landing.sge(offset, size)});
  test::post_receive(qp, id, {landing.sge(offset, size)});
}

ibv_wc Script::completes(uint64_t id, ibv_wc_status status, Where where) {
  std::optional<ibv_wc> wc = host.poll();
  if (!wc) {
    settle();
    wc = host.poll();
  }
  if (!wc) where.fail("request ", id, " has not completed");
  if (wc->wr_id != id || wc->status != status) {
    where.fail("the completion has ", test::describe(*wc), ", not id ", id, ", status ", status);
  }
  return *wc;
}

void Script::no_completion(Where where) const {
  if (const auto wc = host.poll()) where.fail("a completion came: ", test::describe(*wc));
}

void Script::dies(std::optional<ibv_event_type> event, Where where) const {
  if (test::state_of(qp) != IBV_QPS_ERR) where.fail("the QP is not in ERR");
  if (event) CHECK(host.expect_event(*event, where).element.qp == qp);
  host.expect_no_event(where);
}

std::vector<Packet> send_packets(int32_t psn, uint32_t count, uint32_t from) {
  std::vector<Packet> all;
  for (uint32_t i = from; i < count; ++i)
    all.push_back(send(place_of(i, count), psn + i, chunk(i)));
  return all;
}

std::vector<Packet> write_packets(int32_t psn, Remote target, uint32_t count, uint32_t from) {
  std::vector<Packet> all;
  for (uint32_t i = from; i < count; ++i) {
    all.push_back(i == 0 ? write(place_of(0, count), psn, chunk(0), target, count * kMtu)
                         : write(place_of(i, count), psn + i, chunk(i)));
  }
  return all;
}

std::vector<Packet> responses(int32_t psn, uint32_t count, uint32_t from) {
  std::vector<Packet> all;
  for (uint32_t i = from; i < count; ++i) {
    all.push_back(response(place_of(i - from, count - from), psn + i, chunk(i)));
  }
  return all;
}

}  // namespace uroce::packets
