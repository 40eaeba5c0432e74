// A daemon and one client of a shared device, with a rogue process among them. All three live in
// this process and meet in a scratch folder, and the daemon's port is on the simulated network.
#include "lib/base/log.h"
#include "lib/device/open.h"
#include "lib/shared/report.h"
#include "pmd/shared/daemon_port.h"
#include "test/cm/program.h"
#include "test/fuzz/forgery.h"
#include "test/fuzz/rogue.h"
#include "test/fuzz/target.h"
#include "test/support/scratch.h"

namespace uroce::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kRogueQp = 0xABCDEF;

test::Owned<ibv_context> open_on(std::unique_ptr<pmd::Port> port) {
  const uroce_device_attr attr{.size = sizeof attr, .seed = 1};
  return test::own(lib::open_device(std::move(port), &attr));
}

/// As a thread does that has slept, so that it looks at its sockets whatever the time.
void wake_and_poll(ibv_context* device) {
  lib::with_port(device, [](pmd::Port& port) { port.rest(port.now()); });
  uroce_poll(device);
}

size_t open_descriptors() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
}

class Household {
 public:
  explicit Household(Input input) : input_(input) {
    fabric_.set_filter([this](test::Station& /*sender*/, const test::Frame& frame) {
      check_on_wire(frame);
      return test::Fate::drop;
    });
    add_qp(IBV_QPT_RC, uplink_);
    add_qp(IBV_QPT_RC, far_);
    const ibv_gid group = test::gid_of(kGroup);
    test::must(uroce_attach_mcast(add_qp(IBV_QPT_UD, far_), &group, 0));
    rdma_cm_id* listener = nullptr;
    test::must(uroce_cm_create_id(test::must(uroce_cm_create_event_channel(client_.get())),
                                  &listener, nullptr, RDMA_PS_TCP));
    test::must(uroce_cm_bind_addr(listener, test::Address("::")));
    test::must(uroce_cm_listen(listener, 4));
    daemon_slot_ = rogue_->registry().owner(shared::kDaemon).value();
    client_slot_ = shared::Steering(rogue_->registry(), rogue_->claims())
                       .owner(QpNumber{qps_.front()->qp_num});
    first_comm_id_ =
        cm::CommId{rogue_->claims().permutation(shared::Claims::Numbers::comm_id).forward(0)};
  }

  void run() {
    while (!input_.empty()) act(input_.flag() ? daemon_slot_ : client_slot_);
    poll();
    rogue_.reset();
    poll();
    client_.reset();
    memory_.check();
    check_that_the_daemon_serves();
  }

 private:
  ibv_qp* add_qp(ibv_qp_type type, const test::Station& peer) {
    ibv_qp_init_attr attr{.send_cq = cq_, .recv_cq = cq_, .cap = {1, 8, 1, 4}, .qp_type = type};
    ibv_qp* qp = qps_.emplace_back(test::must(uroce_create_qp(pd_, &attr)));
    test::connect(qp, {.type = type, .mtu = IBV_MTU_256}, {peer.address(), kRogueQp});
    for (uint64_t id = 0; id < 8; ++id) test::post_receive(qp, id, memory_.local(input_, 512));
    return qp;
  }

  void act(rings::Slot to) {
    const uint32_t action = input_.below(32);
    if (action < 8) {
      const auto vlan = input_.around<uint16_t>(0);
      for (const test::Frame& frame : some_frames()) rogue_->write(to, frame, vlan);
    } else if (action < 12) {
      for (test::Frame& frame : some_frames()) uplink_.inject(std::move(frame));
    } else if (action < 17) {
      rogue_->tell(to, some_note());
    } else if (action < 20) {
      rogue_->greet(input_, to, some_record());
    } else if (action < 22) {
      rogue_->scribble(input_);
    } else if (action < 24) {
      rogue_->take_calls(input_);
    } else if (action == 24) {
      rogue_->spoil_status(input_);
      rogue_->tell(client_slot_, shared::Note{shared::Note::Kind::news}.bytes());
    } else if (action == 25) {
      const Bytes noise = input_.take(input_.below(32));
      const std::string once = encode(shared::decode_report({noise.begin(), noise.end()}));
      CHECK(encode(shared::decode_report(once)) == once);
    } else {
      fabric_.advance_to(fabric_.now() + input_.duration(31));
      poll();
    }
  }

  IpAddress some_address() {
    return input_.pick({uplink_.address(), far_.address(), kGroup, far_.address(test::kIpv6Gid),
                        uplink_.address(test::kIpv6Gid), IpAddress{}});
  }

  std::vector<uint8_t> some_note() {
    const auto kind = static_cast<shared::Note::Kind>(input_.below(7));
    const auto state = static_cast<wire::NextHop::State>(input_.below(4));
    const rings::Note note =
        shared::Note{kind, state, far_.mac(), some_address(), some_address()}.bytes();
    std::vector<uint8_t> message(note.begin(), note.end());
    if (input_.one_in(4)) input_.spoil(message);
    if (input_.one_in(16)) message.resize(input_.below(100));
    return message;
  }

  cm::Mad some_mad(const IpAddress& from) {
    const cm::Service service =
        cm::Service::of(cm::PortSpace::tcp, {{from, 40000}, {uplink_.address(), test::kPort}});
    const cm::CommId theirs{input_.below(4)};
    const cm::CommId ours = input_.flag() ? first_comm_id_ : cm::CommId{};
    const cm::Req request{.sender = theirs,
                          .service = service,
                          .qp = QpNumber{input_.below(4)},
                          .mtu = IBV_MTU_1024,
                          .sender_gid = from,
                          .receiver_gid = uplink_.address()};
    const cm::Rej timeout{.sender = theirs, .receiver = ours, .reason = cm::RejectReason::timeout};
    cm::Mad mad = cm::encode(
        {1, input_.pick<cm::Message::Body>({request, timeout, cm::Dreq{theirs, ours},
                                            cm::SidrReq{.sender = theirs, .service = service}})});
    if (input_.one_in(4)) input_.spoil(mad, 200);
    return mad;
  }

  std::vector<uint8_t> some_record() {
    if (input_.flag()) return {};
    const shared::DisconnectRecord::Entry entry{
        {some_address(), some_address(), 0, some_mad(uplink_.address())}};
    const Bytes one = rings::bytes_of(entry);
    std::vector<uint8_t> record;
    for (int copies = input_.pick({1, 1, 20}); copies > 0; --copies) {
      record.insert(record.end(), one.begin(), one.end());
    }
    record.resize(input_.around<uint16_t>(record.size()));
    return record;
  }

  packets::Packet some_packet(ibv_qp* qp) {
    const uint32_t size = input_.pick({0, 1, 8, 64, 256});
    const test::Remote target = memory_.remote(input_, size);
    packets::Packet packet = packets::datagram(packets::bytes(size), test::kQkey);
    if (qp->qp_type == IBV_QPT_RC) {
      packet = input_.pick({packets::write_only(0, packet.payload, target),
                            packets::send(packets::kOnly, 0, packet.payload),
                            packets::read(0, target, size * 64), packets::fetch_add(0, target, 1)});
    }
    packet.transport = qp->qp_type == IBV_QPT_RC ? 0x00 : 0x60;
    packet.qp = input_.one_in(8) ? input_.pick({kRogueQp, 0xFFFFFFU}) : qp->qp_num;
    packet.source_qp = kRogueQp;
    packet.ack_request = packet.migrated = true;
    packet.psn = static_cast<int32_t>(input_.around(test::status_of(qp).expected_psn) & kMask24);
    return packet;
  }

  std::vector<test::Frame> some_frames() {
    const uint32_t index = input_.below(qps_.size() + 1);
    const test::Station& from = (index == 0) != input_.one_in(4) ? uplink_ : far_;
    packets::Envelope envelope = envelope_between(from, uplink_, input_.one_in(8) ? 2 : 1);
    if (input_.one_in(8)) envelope.vlan = input_.number<uint16_t>();
    std::vector<test::Frame> frames;
    if (index == qps_.size()) {
      frames.push_back(management_frame(envelope, some_mad(envelope.source)));
    } else {
      packets::Packet packet = some_packet(qps_[index]);
      if (packet.qp == value_of(kMulticastQp)) envelope.destination = kGroup;
      for (int count = input_.pick({1, 1, 3, 8}); count > 0; --count, ++packet.psn) {
        frames.push_back(packets::encode(envelope, packet));
      }
    }
    if (input_.one_in(3)) tamper(input_, frames.back(), 112);
    return frames;
  }

  /// Whatever a client writes, only RoCE leaves the port, and only from the port's addresses.
  void check_on_wire(const test::Frame& frame) {
    ++frames_on_wire_;
    const auto ethernet = load<wire::Ethernet>(frame.data());
    const uint8_t* ip = &frame[sizeof ethernet];
    CHECK_EQ(ethernet.source, uplink_.mac());
    const bool is_v4 = ethernet.type == wire::kEtherTypeIpv4;
    CHECK(is_v4 ? ip[0] == wire::Ipv4::kNoOptions : ethernet.type == wire::kEtherTypeIpv6);
    CHECK_EQ(is_v4 ? load<wire::Ipv4>(ip).protocol : load<wire::Ipv6>(ip).protocol,
             wire::kProtocolUdp);
    CHECK(uplink_.has_address(is_v4 ? IpAddress::from_v4(load<wire::Ipv4>(ip).source)
                                    : load<wire::Ipv6>(ip).source));
    const auto udp = load<wire::Udp>(ip + (is_v4 ? sizeof(wire::Ipv4) : sizeof(wire::Ipv6)));
    CHECK(udp.destination_port == wire::kRocePort);
  }

  void poll() {
    for (int round = 0; round < 2; ++round) {
      wake_and_poll(daemon_.get());
      if (client_) wake_and_poll(client_.get());
    }
  }

  void poll_until(const std::function<bool()>& done) {
    for (int polls = 0; !done(); ++polls) {
      CHECK(polls < 1000);
      fabric_.advance_to(fabric_.now() + 1s);
      poll();
    }
  }

  /// The departed have left their groups, and a newcomer's frame goes out.
  void check_that_the_daemon_serves() {
    poll_until([this] { return !uplink_.has_joined(kGroup); });
    poll_until([this] {
      const size_t before = frames_on_wire_;
      poll();
      return frames_on_wire_ == before;
    });
    const size_t before = frames_on_wire_;
    Rogue newcomer(place_, QpNumber{kRogueQp}, kGroup);
    newcomer.write(daemon_slot_, management_frame(envelope_between(uplink_, far_, 1), cm::Mad{}));
    poll_until([&] { return frames_on_wire_ > before; });
  }

  Input input_;
  test::Scratch scratch_;
  shared::Place place_{scratch_.path};
  test::Fabric fabric_{1};
  test::Station& uplink_ = fabric_.add_station();
  test::Station& far_ = fabric_.add_station();
  size_t frames_on_wire_ = 0;
  test::Owned<ibv_context> daemon_ =
      open_on(std::make_unique<shared::DaemonPort>(uplink_.port(), place_, 0, lib::log));
  std::optional<Rogue> rogue_{std::in_place, place_, QpNumber{kRogueQp}, kGroup};
  test::Owned<ibv_context> client_ = open_on(shared::open_port(place_, lib::log));
  ibv_pd* pd_ = test::must(uroce_alloc_pd(client_.get()));
  ibv_cq* cq_ = test::must(uroce_create_cq(client_.get(), 64, nullptr, nullptr, 0));
  GuardedMemory memory_{pd_};
  std::vector<ibv_qp*> qps_;
  /// The id that the client gives to the first request that it takes.
  cm::CommId first_comm_id_{};
  rings::Slot daemon_slot_{};
  rings::Slot client_slot_{};
};

void run_household(Input input) {
  const size_t before = open_descriptors();
  Household(input).run();
  CHECK_EQ(open_descriptors(), before);
}

[[maybe_unused]] const bool kSharedAdded = add_target("shared", {run_household, random_seed});

}  // namespace
}  // namespace uroce::fuzz
