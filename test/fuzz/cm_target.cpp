// Two programs listen, connect, accept and disconnect as the input says. It also loses and changes
// their messages, and forges others that name their connections in whatever state those are.
#include "roce/wire/packet.h"
#include "test/cm/program.h"
#include "test/fuzz/forgery.h"
#include "test/fuzz/target.h"

namespace uroce::fuzz {
namespace {

using namespace std::chrono_literals;

class Party {
 public:
  explicit Party(test::World& world) : program(world, {.buffer_size = 8, .cq_entries = 256}) {
    for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
      rdma_cm_id* id = program.create_id(space);
      test::must(uroce_cm_bind_addr(id, test::Address("::")));
      test::must(uroce_cm_listen(id, 3));
      ids_.push_back({id});
    }
  }

  void connect(Input& input, const Party& to) {
    const ibv_qp_type type =
        input.pick({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_XRC_SEND, IBV_QPT_UD});
    rdma_cm_id* id = program.create_id(type == IBV_QPT_UD ? RDMA_PS_UDP : RDMA_PS_TCP);
    test::hurry(id, input.below(4));
    id->qp_type = type;
    const uint16_t port = input.around(test::kPort);
    uroce_cm_resolve_addr(id, nullptr, to.program.address(input.below(3), port), 1000);
    ids_.push_back({.id = id, .has_qp = !input.one_in(4)});
    take_events();
  }

  /// The id's state may forbid the call, and then it fails.
  void call(Input& input) {
    if (ids_.empty()) return;
    const auto entry = ids_.end() - 1 - input.below(std::min<size_t>(ids_.size(), 256));
    rdma_cm_id* id = entry->id;
    switch (input.below(8)) {
      case 0:
        return static_cast<void>(uroce_cm_disconnect(id));
      case 1:
        if (uroce_cm_reject(id, nullptr, 0) == 0) entry->is_waiting = false;
        return;
      case 2:
        test::Program::destroy(id);
        return static_cast<void>(ids_.erase(entry));
      case 3:
        if (id->qp != nullptr) (void)test::try_post(id->qp, {.opcode = IBV_WR_RDMA_WRITE});
        return;
      default:
        if (entry->has(RDMA_CM_EVENT_CONNECT_RESPONSE)) uroce_cm_establish(id);
        if (entry->has(RDMA_CM_EVENT_CONNECT_REQUEST)) accept(*entry, !input.one_in(4));
    }
  }

  /// Fails on an event that an id has had before, or for an id that has gone.
  void take_events() {
    // As with librdmacm, the REJ of a connection that has failed already wakes it for nothing.
    for (rdma_cm_event* event = nullptr;
         program.has_event() && uroce_cm_get_event(program.channel, &event) == 0;) {
      const rdma_cm_event seen = *event;
      test::must(uroce_cm_ack_event(event));
      if (seen.event == RDMA_CM_EVENT_CONNECT_REQUEST) ids_.push_back({seen.id});
      const auto entry = std::ranges::find(ids_, seen.id, &Entry::id);
      CHECK(entry != ids_.end());
      CHECK(!entry->has(seen.event));
      entry->events |= 1U << seen.event;
      entry->is_waiting = false;
      if (seen.event == RDMA_CM_EVENT_ADDR_RESOLVED) uroce_cm_resolve_route(seen.id, 1000);
      if (seen.event != RDMA_CM_EVENT_ROUTE_RESOLVED) continue;
      if (entry->has_qp) program.create_qp(seen.id);
      entry->is_waiting = uroce_cm_connect(seen.id, terms()) == 0;
    }
  }

  /// Fails if a handshake has got no outcome.
  void destroy_ids() {
    for (const Entry& entry : std::exchange(ids_, {})) {
      CHECK(!entry.is_waiting);
      test::Program::destroy(entry.id);
    }
  }

  test::Program program;

 private:
  struct Entry {
    rdma_cm_id* id;
    bool has_qp = false;
    bool is_waiting = false;
    uint32_t events = 0;

    [[nodiscard]] bool has(rdma_cm_event_type type) const { return (events >> type & 1) != 0; }
  };

  const rdma_conn_param* terms() {
    ++terms_.qp_num;
    return &terms_;
  }

  void accept(Entry& entry, bool with_qp) {
    rdma_cm_id* id = entry.id;
    if (with_qp && id->qp == nullptr) program.create_qp(id);
    if (uroce_cm_accept(id, terms()) == 0) entry.is_waiting = id->qp_type != IBV_QPT_UD;
  }

  std::vector<Entry> ids_;
  rdma_conn_param terms_ = test::carrying({});
};

class Handshakes {
 public:
  explicit Handshakes(Input input) : input_(input) {
    world_.fabric().set_filter(
        [this](test::Station& sender, test::Frame& frame) { return fate_of(sender, frame); });
  }

  void run() {
    while (!input_.empty()) input_.flag() ? act(a_, b_) : act(b_, a_);
    fates_.clear();
    world_.fabric().release_held();
    settle();
    for (Party* party : {&a_, &b_}) party->destroy_ids();
    settle();
    for (const Party* party : {&a_, &b_}) {
      for (const char* name : {"cm_ids", "cm_connections", "cm_drop_no_resources"}) {
        CHECK_EQ(party->program.host.counter(name), 0);
      }
    }
  }

 private:
  struct Overheard {
    test::Station* sender;
    cm::Message message;
    uint8_t gid;
  };

  void act(Party& party, Party& other) {
    const uint32_t action = input_.below(16);
    if (action < 2) {
      party.connect(input_, input_.one_in(8) ? party : other);
    } else if (action < 6) {
      party.call(input_);
    } else if (action < 11) {
      forge();
    } else if (action < 12) {
      fates_.insert(fates_.end(), 1 + input_.below(3), input_.below(4));
    } else if (action < 13) {
      world_.fabric().release_held();
    } else if (action == 13) {
      run_for(input_.duration(40));
    }
    if (input_.one_in(4)) return;
    run_for(10us);
  }

  cm::Message::Body body_between(cm::CommId from, cm::CommId to, const cm::Message& like) {
    using namespace cm;
    const auto subject = static_cast<Subject>(input_.below(4));
    const auto* req = std::get_if<Req>(&like.body);
    const auto* rep = std::get_if<Rep>(&like.body);
    QpNumber qp = req != nullptr ? req->qp : QpNumber{2};
    if (rep != nullptr) qp = rep->qp;
    switch (input_.below(8)) {
      case 0:
        return Mra{from, to, subject, input_.number()};
      case 1:
        return Rej{from,
                   to,
                   subject,
                   input_.pick({RejectReason::timeout, RejectReason::bad_service_id,
                                RejectReason::application}),
                   sizeof(Guid),
                   req != nullptr ? req->guid : Guid{}};
      case 2:
        return Rep{from, to, qp, qp, 0, input_.number(), input_.number()};
      case 3:
        return Rtu{from, to};
      case 4:
        return Dreq{from, to, qp};
      case 5:
        return Drep{from, to};
      case 6:
        return SidrRep{to, static_cast<LookupStatus>(input_.below(4)), qp};
      default:
        return like.body;
    }
  }

  /// A copy of a message that has passed, or another of its connection, in either direction.
  void forge() {
    if (heard_.empty()) return;
    const Overheard like = heard_.rbegin()[input_.below(std::min<size_t>(heard_.size(), 12))];
    test::Station* from = like.sender;
    test::Station* to = &(from == &a_.program.host.station ? b_ : a_).program.host.station;
    cm::Message message = like.message;
    if (const uint32_t way = input_.below(4); way == 1) {
      message.body = body_between(like.message.sender(), like.message.receiver(), like.message);
    } else if (way > 1) {
      message.body = body_between(like.message.receiver(), like.message.sender(), like.message);
      std::swap(from, to);
    }
    cm::Mad mad = cm::encode(message);
    if (input_.one_in(3)) input_.spoil(mad, 200);
    const uint8_t gid = input_.one_in(16) ? input_.below(3) : like.gid;
    test::Frame frame = management_frame(envelope_between(*from, *to, gid), mad);
    if (input_.one_in(16)) tamper(input_, frame, 96);
    to->inject(std::move(frame));
  }

  test::Fate fate_of(test::Station& sender, test::Frame& frame) {
    wire::Packet packet;
    CHECK_EQ(wire::parse(frame, packet), wire::Verdict::good);
    if (const std::optional<cm::Message> message = test::message_in(frame)) {
      const std::vector<IpAddress>& own = sender.status().addresses;
      const auto gid = static_cast<uint8_t>(std::ranges::find(own, packet.source()) - own.begin());
      heard_.push_back({&sender, *message, gid});
    }
    if (fates_.empty()) return test::Fate::pass;
    const uint8_t fate = fates_.front();
    fates_.pop_front();
    if (fate == 1) tamper(input_, frame, 256);
    if (fate == 2) return test::Fate::hold;
    return fate == 3 ? test::Fate::drop : test::Fate::pass;
  }

  void run_for(Duration duration) {
    const Time end = world_.now() + duration;
    for (int steps = 0; steps < 200 && world_.now() < end; ++steps) world_.step(end);
    for (Party* party : {&a_, &b_}) party->take_events();
  }

  /// No peer can keep a timer running for ever.
  void settle() {
    const Time end = world_.now() + 24h * 30;
    for (int rounds = 0; rounds < 3 || world_.now() < end; ++rounds) {
      CHECK(rounds < 1000);
      run_for(24h * 10);
    }
  }

  Input input_;
  test::World world_;
  Party a_{world_};
  Party b_{world_};
  std::vector<Overheard> heard_;
  /// Of the next frames that the devices send.
  std::deque<uint8_t> fates_;
};

[[maybe_unused]] const bool kCmAdded =
    add_target("cm", {[](Input input) { Handshakes(input).run(); }, random_seed});

}  // namespace
}  // namespace uroce::fuzz
