// Plays each side of exchanges between two Linux hosts, and compares what we send byte for byte.
#include <pcap/pcap.h>

#include <memory>

#include "roce/wire/packet.h"
#include "test/cm/rig.h"

namespace uroce::cm {
namespace {

using Datagram = roce::ManagementDatagram;

/// As their receivers saw them.
std::vector<Datagram> captured(const std::string& name) {
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  const std::string path = text(UROCE_CAPTURES, "/rxe-cm-", name, ".pcap");
  const std::unique_ptr<pcap_t, void (*)(pcap_t*)> file(
      pcap_open_offline(path.c_str(), error.data()), pcap_close);
  if (!file) test::fail(error.data());

  std::vector<Datagram> datagrams;
  pcap_pkthdr header{};
  while (const uint8_t* frame = pcap_next(file.get(), &header)) {
    wire::Packet packet;
    CHECK_EQ(wire::parse({frame, header.caplen}, packet), wire::Verdict::good);
    if (packet.size() != Datagram::kSize || packet.payload[1] != 0x07) continue;
    datagrams.push_back(
        {packet.destination(), packet.source(), 0, load<Mad>(packet.payload.data())});
  }
  return datagrams;
}

template <class Body>
Body body_of(const Mad& mad) {
  return std::get<Body>(decode(mad).value().body);
}

template <class Body>
Mad edited(const Mad& mad, auto&& edit) {
  Message message = decode(mad).value();
  edit(std::get<Body>(message.body));
  return encode(message);
}

/// For a message that begins a transaction, whose number is the sender's choice.
Mad in_transaction_of(const Mad& model, const Mad& mad) {
  return encode({decode(model).value().transaction, decode(mad).value().body});
}

template <class Body>
Datagram addressed_to(CommId receiver, Datagram datagram) {
  datagram.mad = edited<Body>(datagram.mad, [&](Body& body) { body.receiver = receiver; });
  return datagram;
}

template <class Body>
Mad sent_by(CommId sender, const Mad& mad) {
  return edited<Body>(mad, [&](Body& body) { body.sender = sender; });
}

ConnParams rping_params(QpNumber qp) {
  return {.qp = qp, .responder_resources = 1, .initiator_depth = 1};
}

enum RpingStep : uint8_t { kReq, kRep, kRtu, kDreq, kDrep };

}  // namespace

TEST(every_message_of_linux_survives_decoding_and_encoding) {
  size_t count = 0;
  for (const char* name : {"reject", "rping-ipv4", "rping-ipv6", "sidr"}) {
    for (const Datagram& datagram : captured(name)) {
      const test::Note note(name, ", message ", count++);
      CHECK(encode(decode(datagram.mad).value()) == datagram.mad);
    }
  }
  CHECK_EQ(count, 14);
}

TEST(a_request_of_linux_gives_the_qp_attributes_that_its_data_packets_show) {
  Rig rig;
  rig.listen();
  rig.manager.receive(captured("rping-ipv4").at(kReq), rig.now);
  const Id& id = rig.manager.id(rig.expect(EventType::connect_request).id);
  CHECK_EQ(to_string(id.query_route().source), "192.0.2.2:7174");
  CHECK_EQ(to_string(id.query_route().destination), "192.0.2.1:55970");

  const ibv_qp_attr rtr = id.init_qp_attr(IBV_QPS_RTR).values;
  CHECK_EQ(rtr.dest_qp_num, 0x14);
  CHECK_EQ(rtr.path_mtu, IBV_MTU_4096);
  CHECK_EQ(rtr.max_dest_rd_atomic, 1);
  CHECK_EQ(rtr.ah_attr.grh.flow_label, 0xA95A4);
  CHECK_EQ(rtr.ah_attr.grh.sgid_index, test::kIpv4Gid);
  const ibv_qp_attr rts = id.init_qp_attr(IBV_QPS_RTS).values;
  CHECK_EQ(rts.sq_psn, 0xB901DD);
  CHECK_EQ(rts.timeout, 17);
  CHECK_EQ(rts.retry_cnt, 7);
  CHECK_EQ(rts.rnr_retry, 7);
}

TEST(we_answer_rping_as_linux_does) {
  for (const char* name : {"rping-ipv4", "rping-ipv6"}) {
    const test::Note note(name);
    const std::vector<Datagram> model = captured(name);
    const auto theirs = body_of<Rep>(model.at(kRep).mad);
    Rig rig;
    rig.listen();
    rig.manager.receive(model[kReq], rig.now);
    Id& id = rig.manager.id(rig.expect(EventType::connect_request).id);
    ConnParams params = rping_params(theirs.qp);
    params.rnr_retry_count = 7;
    id.accept(params, rig.now);

    const Mad reply = rig.sent_mad();
    const auto ours = body_of<Rep>(reply);
    CHECK_EQ(id.init_qp_attr(IBV_QPS_RTR).values.rq_psn, ours.psn);
    CHECK(model[kRep].mad == edited<Rep>(reply, [&](Rep& rep) {
            rep.sender = theirs.sender;
            rep.psn = theirs.psn;
            rep.ack_delay = theirs.ack_delay;
          }));

    rig.manager.receive(addressed_to<Rtu>(ours.sender, model.at(kRtu)), rig.now);
    rig.expect(EventType::established);
    rig.manager.receive(addressed_to<Dreq>(ours.sender, model.at(kDreq)), rig.now);
    rig.expect(EventType::disconnected);
    id.disconnect(rig.now);
    CHECK(sent_by<Drep>(theirs.sender, rig.sent_mad()) == model.at(kDrep).mad);
  }
}

TEST(we_connect_to_rping_as_linux_does) {
  for (const char* name : {"rping-ipv4", "rping-ipv6"}) {
    const test::Note note(name);
    const std::vector<Datagram> model = captured(name);
    const auto theirs = body_of<Req>(model.at(kReq).mad);
    Rig rig(Rig::Role::client);
    Id& id = rig.create_id();
    id.bind(theirs.service.source());
    rig.resolve(id, theirs.service.destination());
    ConnParams params = rping_params(theirs.qp);
    params.retry_count = params.rnr_retry_count = 7;
    id.connect(params, rig.now);

    const Mad request = in_transaction_of(model[kReq].mad, rig.sent_mad());
    const CommId ours = body_of<Req>(request).sender;
    CHECK(model[kReq].mad == edited<Req>(request, [&](Req& req) {
            req.sender = theirs.sender;
            req.psn = theirs.psn;
          }));

    rig.manager.receive(addressed_to<Rep>(ours, model.at(kRep)), rig.now);
    rig.expect(EventType::connect_response);
    CHECK_EQ(id.init_qp_attr(IBV_QPS_RTS).values.sq_psn, body_of<Rep>(model[kRep].mad).psn);
    id.accept({}, rig.now);
    CHECK(sent_by<Rtu>(theirs.sender, in_transaction_of(model.at(kRtu).mad, rig.sent_mad())) ==
          model[kRtu].mad);
    id.disconnect(rig.now);
    CHECK(sent_by<Dreq>(theirs.sender, in_transaction_of(model.at(kDreq).mad, rig.sent_mad())) ==
          model[kDreq].mad);
    rig.manager.receive(addressed_to<Drep>(ours, model.at(kDrep)), rig.now);
    rig.expect(EventType::disconnected);
  }
}

TEST(we_reject_a_request_for_a_closed_port_as_linux_does) {
  const std::vector<Datagram> model = captured("reject");
  Rig rig;
  rig.manager.receive(model.at(0), rig.now);
  CHECK(rig.sent_mad() == model.at(1).mad);
}

TEST(a_reject_of_linux_names_no_sender_and_still_counts) {
  Rig rig(Rig::Role::client);
  Id& id = rig.create_id();
  rig.resolve(id, {rig.peer.address(), 9999});
  id.connect({}, rig.now);
  rig.manager.receive(addressed_to<Rej>(rig.sent<Req>().sender, captured("reject").at(1)), rig.now);
  CHECK_EQ(rig.expect(EventType::rejected).status, 8);
}

TEST(we_answer_udaddy_as_linux_does) {
  const std::vector<Datagram> model = captured("sidr");
  Rig rig;
  rig.listen(Rig::kPort, PortSpace::udp);
  rig.manager.receive(model.at(0), rig.now);
  rig.manager.id(rig.expect(EventType::connect_request).id).accept({.qp = QpNumber{0x19}}, rig.now);
  CHECK(rig.sent_mad() == model.at(1).mad);
}

TEST(we_look_up_udaddy_as_linux_does) {
  const std::vector<Datagram> model = captured("sidr");
  const auto theirs = body_of<SidrReq>(model.at(0).mad);
  Rig rig(Rig::Role::client);
  Id& id = rig.create_id(PortSpace::udp);
  id.bind(theirs.service.source());
  rig.resolve(id, theirs.service.destination());
  id.connect({}, rig.now);
  const Mad request = in_transaction_of(model[0].mad, rig.sent_mad());
  CHECK(sent_by<SidrReq>(theirs.sender, request) == model[0].mad);

  rig.manager.receive(addressed_to<SidrRep>(body_of<SidrReq>(request).sender, model.at(1)),
                      rig.now);
  const Event found = rig.expect(EventType::established);
  CHECK_EQ(found.params.qp, QpNumber{0x19});
  CHECK_EQ(found.params.qkey, 0x01234567);
}

}  // namespace uroce::cm
