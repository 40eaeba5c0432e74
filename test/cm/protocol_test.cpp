// Retries, duplicates, timers and the commands that only an emulated kernel device uses.
#include <set>

#include "roce/wire/syndrome.h"
#include "test/cm/rig.h"

namespace uroce::cm {
namespace {

Id& connecting(Rig& rig, const Options& options = {}) {
  Id& id = rig.create_id();
  id.set_options(options);
  rig.resolve(id, {rig.peer.address(), Rig::kPort});
  id.connect({.qp = Rig::kOwnQp}, rig.now);
  return id;
}

}  // namespace

TEST(a_reply_is_repeated_as_often_as_the_request_asks_and_then_withdrawn) {
  Rig rig;
  rig.listen();
  rig.accept(rig.request());
  for (int retry = 0; retry < 3; ++retry) {
    rig.run_for(67ms);
    CHECK(rig.is_quiet());
    rig.run_for(rig.manager.deadline() - rig.now);
    rig.sent<Rep>();
  }
  rig.run_for(69ms);
  CHECK_EQ(rig.sent<Rej>().reason, RejectReason::timeout);
  CHECK_EQ(rig.expect(EventType::unreachable).status, -ETIMEDOUT);
}

TEST(a_process_that_ends_can_tell_when_its_peers_have_heard) {
  Rig rig;
  rig.listen();
  const Rig::Accepted ours = rig.establish(rig.request());
  CHECK(!rig.manager.may_be_unheard(Time()));
  rig.manager.destroy_id(ours.id, rig.now);
  rig.sent<Dreq>();
  CHECK(rig.manager.may_be_unheard(rig.now));
  rig.deliver(Drep{Rig::kPeerId, ours.comm_id});
  CHECK(!rig.manager.may_be_unheard(Time()));

  // Nothing answers a DREP, so only time can tell.
  const Rig::Accepted theirs = rig.establish(rig.request(CommId{2}, QpNumber{2}));
  rig.deliver(Dreq{CommId{2}, theirs.comm_id, Rig::kOwnQp});
  rig.manager.destroy_all_ids(rig.now);
  rig.sent<Drep>();
  CHECK(rig.manager.may_be_unheard(rig.now - 1ms));
  CHECK(!rig.manager.may_be_unheard(rig.now));
}

TEST(a_duplicate_request_gets_an_mra_then_the_reply_then_nothing) {
  Rig rig;
  rig.listen();
  rig.deliver(rig.request());
  Id& id = rig.manager.id(rig.expect(EventType::connect_request).id);
  rig.deliver(rig.request());
  const auto mra = rig.sent<Mra>();
  CHECK_EQ(mra.receiver, Rig::kPeerId);
  CHECK_EQ(mra.subject, Subject::request);

  id.accept({}, rig.now);
  const Mad reply = rig.sent_mad();
  rig.deliver(rig.request());
  CHECK(rig.sent_mad() == reply);

  rig.deliver(Rtu{Rig::kPeerId, mra.sender});
  rig.expect(EventType::established);
  rig.deliver(rig.request());
  CHECK(rig.is_quiet());
  CHECK_EQ(rig.manager.counters().duplicate, 3);
}

TEST(an_mra_stretches_the_wait_once) {
  Rig rig;
  connecting(rig, {.response_timeout = 10, .retries = 0});
  const Mra mra{Rig::kPeerId, rig.sent<Req>().sender, Subject::request, 18};
  rig.deliver(mra);
  rig.run_for(1s);
  CHECK(rig.is_quiet());
  rig.deliver(mra);
  rig.run_for(100ms);
  rig.expect(EventType::unreachable);
}

TEST(a_duplicate_reply_gets_an_mra_and_then_the_rtu_again) {
  Rig rig;
  Id& id = connecting(rig);
  const Rep reply{.sender = Rig::kPeerId, .receiver = rig.sent<Req>().sender};
  rig.deliver(reply);
  rig.expect(EventType::connect_response);
  rig.deliver(reply);
  CHECK_EQ(rig.sent<Mra>().subject, Subject::reply);
  id.accept({}, rig.now);
  rig.sent<Rtu>();
  rig.deliver(reply);
  rig.sent<Rtu>();
  CHECK(rig.is_quiet());
}

TEST(a_request_for_a_connected_qp_is_stale_and_ends_the_old_connection) {
  Rig rig;
  rig.listen();
  const auto old = rig.establish(rig.request());
  rig.deliver(rig.request(CommId{0x5678}));
  CHECK(std::holds_alternative<Dreq>(decode(rig.outbox.front().mad)->body));
  rig.outbox.pop_front();
  CHECK_EQ(rig.sent<Rej>().reason, RejectReason::stale_connection);

  rig.deliver(Drep{Rig::kPeerId, old.comm_id});
  rig.expect(EventType::disconnected);
  rig.deliver(rig.request(CommId{0x5679}));
  CHECK_EQ(rig.sent<Rej>().reason, RejectReason::stale_connection);

  rig.run_for(wire::timeout_of(14));
  rig.expect(EventType::timewait_exit);
  rig.establish(rig.request(CommId{0x567A}));
  CHECK_EQ(rig.manager.counters().stale_connection, 2);
}

TEST(a_reply_for_a_connected_qp_is_stale_too) {
  Rig rig;
  rig.listen();
  rig.establish(rig.request());
  connecting(rig);
  rig.deliver(Rep{.sender = CommId{7},
                  .receiver = rig.sent<Req>().sender,
                  .qp = Rig::kPeerQp,
                  .guid = rig.request().guid});
  CHECK_EQ(rig.expect(EventType::rejected).status, 10);
  rig.outbox.pop_front();
  CHECK_EQ(rig.sent<Rej>().reason, RejectReason::stale_connection);
}

TEST(a_peer_that_gives_up_before_the_reply_is_found_by_its_guid) {
  Rig rig;
  rig.listen();
  rig.deliver(rig.request());
  Id& id = rig.manager.id(rig.expect(EventType::connect_request).id);
  rig.deliver(Rej{.sender = Rig::kPeerId,
                  .reason = RejectReason::timeout,
                  .info_length = 8,
                  .info = rig.request().guid});
  CHECK_EQ(rig.expect(EventType::rejected).status, 4);
  CHECK_EQ(error_of([&] { id.accept({}, rig.now); }), EINVAL);
  rig.deliver(rig.request());
  CHECK(rig.is_quiet());
}

TEST(a_reject_after_our_rtu_ends_the_connection) {
  Rig rig;
  Id& id = connecting(rig);
  const CommId ours = rig.sent<Req>().sender;
  rig.deliver(Rep{.sender = Rig::kPeerId, .receiver = ours});
  rig.expect(EventType::connect_response);
  id.accept({}, rig.now);
  rig.deliver(Rej{.sender = Rig::kPeerId, .receiver = ours, .reason = RejectReason::application});
  CHECK_EQ(rig.expect(EventType::disconnected).status, -ECONNRESET);
}

TEST(a_disconnect_that_overtakes_the_rtu_establishes_first) {
  Rig rig;
  rig.listen();
  const auto accepted = rig.accept(rig.request());
  rig.deliver(Dreq{Rig::kPeerId, accepted.comm_id, Rig::kOwnQp});
  rig.expect(EventType::established);
  rig.expect(EventType::disconnected);
}

TEST(a_disconnect_during_the_handshake_waits_for_its_end) {
  Rig rig;
  rig.listen();
  const auto accepted = rig.accept(rig.request());
  accepted.id.disconnect(rig.now);
  CHECK(rig.is_quiet());
  rig.deliver(Rtu{Rig::kPeerId, accepted.comm_id});
  rig.expect(EventType::established);
  CHECK_EQ(rig.sent<Dreq>().receiver_qp, Rig::kPeerQp);
}

TEST(notify_stands_in_for_the_rtu) {
  Rig rig;
  CHECK_EQ(error_of([&] { rig.listen().notify(rig.now); }), EINVAL);
  Id& id = rig.accept(rig.request()).id;
  id.notify(rig.now);
  rig.expect(EventType::established);
  CHECK_EQ(error_of([&] { id.notify(rig.now); }), EISCONN);
  CHECK(rig.manager.deadline() == kNever);
}

TEST(destroy_and_migrate_tell_how_many_events_were_fetched) {
  Rig rig;
  Id& listener = rig.listen();
  Id& id = rig.establish(rig.request()).id;
  rig.deliver(rig.request(CommId{2}, QpNumber{2}));

  QuietChannel other;
  CHECK_EQ(rig.manager.migrate_id(listener, other), 1);
  CHECK(rig.channel.empty());
  CHECK_EQ(rig.manager.get_event(other).value().listener, listener.handle());
  CHECK_EQ(rig.manager.destroy_id(listener, rig.now), 2);
  const IdHandle handle = id.handle();
  CHECK_EQ(rig.manager.destroy_id(id, rig.now), 1);
  CHECK_EQ(error_of([&] { return rig.manager.id(handle).handle(); }), ENOENT);
}

TEST(a_program_may_give_only_its_own_reject_reasons) {
  Rig rig;
  rig.listen();
  rig.deliver(rig.request());
  Id& id = rig.manager.id(rig.expect(EventType::connect_request).id);
  CHECK_EQ(error_of([&] { id.reject({}, rig.now, RejectReason::stale_connection); }), EINVAL);
  id.reject({}, rig.now, RejectReason::bad_vendor_option);
  CHECK_EQ(rig.sent<Rej>().reason, RejectReason::bad_vendor_option);
}

TEST(a_released_communication_id_rests_before_it_is_drawn_again) {
  // With this seed the generator's low 32 bits repeat within a few hundred draws.
  constexpr uint64_t kSeed = 68121;
  constexpr size_t kDraws = 500;
  Random same(kSeed);
  LocalRegistry registry(kSeed);
  std::set<uint32_t> raw;
  std::set<CommId> drawn;
  for (size_t i = 0; i < kDraws; ++i) {
    raw.insert(static_cast<uint32_t>(same.next()));
    const CommId id = registry.allocate_id();
    drawn.insert(id);
    registry.release_id(id);
  }
  CHECK(raw.size() < kDraws);
  CHECK_EQ(drawn.size(), kDraws);
}

TEST(every_ephemeral_port_can_be_had_once) {
  LocalRegistry registry(1);
  std::set<uint16_t> ports;
  const auto bind = [&](uint32_t owner) {
    return registry.bind(IdHandle{owner}, {PortSpace::tcp});
  };
  for (uint32_t i = 1; i <= LocalRegistry::kEphemeralPorts; ++i) ports.insert(bind(i));
  CHECK_EQ(ports.size(), LocalRegistry::kEphemeralPorts);
  CHECK_EQ(*ports.begin(), 32768);
  CHECK_EQ(*ports.rbegin(), 60999);
  CHECK_EQ(error_of([&] { bind(0); }), EADDRNOTAVAIL);
  registry.unbind(IdHandle{1});
  CHECK(ports.contains(bind(1)));
}

}  // namespace uroce::cm
