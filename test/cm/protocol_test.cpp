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
  CHECK(!rig.manager.has_unconfirmed_messages(Time()));
  rig.manager.destroy_id(ours.id, rig.now);
  rig.sent<Dreq>();
  CHECK(rig.manager.has_unconfirmed_messages(rig.now));
  rig.deliver(Drep{Rig::kPeerId, ours.comm_id});
  CHECK(!rig.manager.has_unconfirmed_messages(Time()));

  // Nothing answers a DREP, so only time can tell.
  const Rig::Accepted theirs = rig.establish(rig.request(CommId{2}, QpNumber{2}));
  rig.deliver(Dreq{CommId{2}, theirs.comm_id, Rig::kOwnQp});
  rig.manager.destroy_all_ids(rig.now);
  rig.sent<Drep>();
  CHECK(rig.manager.has_unconfirmed_messages(rig.now - 1ms));
  CHECK(!rig.manager.has_unconfirmed_messages(rig.now));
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
  CHECK_EQ(rig.manager.get_event(other, rig.now).value().listener, listener.handle());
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

TEST(a_rejected_path_mtu_fails_only_if_the_peer_names_no_smaller_one) {
  for (const uint8_t named : {0, 6 << 4}) {
    Rig rig(Rig::Role::client);
    connecting(rig);
    const CommId ours = rig.sent<Req>().sender;
    rig.deliver(
        Rej{.receiver = ours, .reason = RejectReason::bad_mtu, .info_length = 1, .info = {named}});
    CHECK_EQ(rig.expect(EventType::rejected).status, 26);
  }
}

TEST(a_repeated_reject_of_the_path_mtu_lowers_it_once) {
  Rig rig(Rig::Role::client);
  connecting(rig);
  const Rej rej{.receiver = rig.sent<Req>().sender,
                .reason = RejectReason::bad_mtu,
                .info_length = 1,
                .info = {IBV_MTU_512 << 4}};
  rig.deliver(rej);
  CHECK_EQ(rig.sent<Req>().mtu, uint8_t{IBV_MTU_512});
  rig.deliver(rej);
  CHECK(rig.is_quiet());
}

TEST(deferred_requests_are_reported_once_each_in_order_unless_withdrawn) {
  Rig rig;
  rig.listen(Rig::kPort, PortSpace::tcp, 1);
  for (const uint32_t i : {1, 2, 3, 2, 4, 4}) rig.deliver(rig.request(CommId{i}, QpNumber{i}));
  rig.deliver(
      Rej{.sender = CommId{3}, .reason = RejectReason::timeout, .info = rig.peer.mac().eui64()});
  for (const uint32_t i : {1, 2, 4}) {
    CHECK_EQ(rig.expect(EventType::connect_request).params.qp, QpNumber{i});
  }
  CHECK(rig.is_quiet());
}

TEST(destroying_a_listener_rejects_its_deferred_requests) {
  Rig rig;
  Id& listener = rig.listen(Rig::kPort, PortSpace::tcp, 1);
  for (const uint32_t i : {1, 2}) rig.deliver(rig.request(CommId{i}, QpNumber{i}));
  rig.manager.destroy_id(listener, rig.now);
  rig.outbox.pop_front();
  CHECK_EQ(rig.sent<Rej>().receiver, CommId{2});
}

TEST(churn_repeats_no_communication_id) {
  // Among this many ids drawn at random, about ten would repeat.
  constexpr size_t kDraws = 300'000;
  Rig rig;
  std::vector<CommId> drawn(kDraws);
  for (CommId& id : drawn) rig.registry.release_id(id = rig.registry.allocate_id());
  std::ranges::sort(drawn);
  CHECK(std::ranges::adjacent_find(drawn) == drawn.end());
}

TEST(ephemeral_ports_come_from_linuxs_range_and_then_from_all_unprivileged_ones) {
  Rig rig;
  std::set<uint16_t> ports;
  const auto bind = [&](uint32_t owner) {
    return rig.registry.bind(IdHandle{owner}, {PortSpace::tcp});
  };
  uint32_t bound = 0;
  for (const auto& [first, last] : {std::pair{32768U, 60999U}, {1024U, 65535U}}) {
    while (bound <= last - first) ports.insert(bind(++bound));
    CHECK_EQ(ports.size(), bound);
    CHECK_EQ(*ports.begin(), first);
    CHECK_EQ(*ports.rbegin(), last);
  }
  CHECK_EQ(error_of([&] { bind(0); }), EADDRNOTAVAIL);
  rig.registry.unbind(IdHandle{1});
  CHECK(ports.contains(bind(1)));
}

TEST(a_freed_ephemeral_port_is_used_again_only_after_all_the_others) {
  Rig rig;
  std::set<uint16_t> ports;
  for (uint32_t port = 32768; port <= 60999; ++port) {
    CHECK(ports.insert(rig.registry.bind(IdHandle{1}, {PortSpace::tcp})).second);
    rig.registry.unbind(IdHandle{1});
  }
}

}  // namespace uroce::cm
