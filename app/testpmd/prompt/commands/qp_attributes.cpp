// The options that stand for a QP's attributes.
#include "app/testpmd/prompt/commands/commands.h"

namespace uroce::testpmd::prompt {
namespace {

constexpr uint8_t kUsualReads = 16;

struct Attribute {
  Parameter parameter;
  int mask;
  void (*set)(ibv_qp_attr&, uint64_t);
};

template <auto kField>
void assign(ibv_qp_attr& attr, uint64_t number) {
  attr.*kField = static_cast<std::remove_reference_t<decltype(attr.*kField)>>(number);
}

const std::vector<Attribute>& attributes() {
  using A = ibv_qp_attr;
  static const std::vector<Attribute> all{
      {number("timeout", "ACK timeout of 4.096 us * 2^N (14)", 31), IBV_QP_TIMEOUT,
       assign<&A::timeout>},
      {number("retry", "Retries before the QP fails (7)", 7), IBV_QP_RETRY_CNT,
       assign<&A::retry_cnt>},
      {number("rnr-retry", "Retries after RNR NAKs; 7 means no limit (7)", 7), IBV_QP_RNR_RETRY,
       assign<&A::rnr_retry>},
      {number("rnr-timer", "The timer code in this QP's RNR NAKs (12)", 31), IBV_QP_MIN_RNR_TIMER,
       assign<&A::min_rnr_timer>},
      {number("reads", "READs and atomics that this QP may have in flight (16)", UINT8_MAX),
       IBV_QP_MAX_QP_RD_ATOMIC, assign<&A::max_rd_atomic>},
      {number("remote-reads", "READs and atomics that the peer may have in flight (as reads)",
              UINT8_MAX),
       IBV_QP_MAX_DEST_RD_ATOMIC, assign<&A::max_dest_rd_atomic>},
      {number("remote-qpn", "The peer's QP number", kMask24), IBV_QP_DEST_QPN,
       assign<&A::dest_qp_num>},
      {number("psn", "The first PSN that we send (0)", kMask24), IBV_QP_SQ_PSN, assign<&A::sq_psn>},
      {number("remote-psn", "The first PSN that the peer sends (0)", kMask24), IBV_QP_RQ_PSN,
       assign<&A::rq_psn>},
      {choice("mtu", kPathMtus, "The path MTU (the port's)"), IBV_QP_PATH_MTU,
       assign<&A::path_mtu>},
      {number("traffic-class", "The DSCP and ECN byte (0)", UINT8_MAX), IBV_QP_AV,
       [](A& attr, uint64_t n) { attr.ah_attr.grh.traffic_class = n; }},
      {number("priority", "The VLAN priority (0)", 7), IBV_QP_AV,
       [](A& attr, uint64_t n) { attr.ah_attr.sl = n; }},
      {number("pkey-index", "The index in the P_Key table (0)", UINT16_MAX), IBV_QP_PKEY_INDEX,
       assign<&A::pkey_index>},
      {number("qkey", "The Q_Key of a UD QP (0x11111111)"), IBV_QP_QKEY, assign<&A::qkey>},
      {listed(choice("access", kAccessRights, "A list of the peer's rights")), IBV_QP_ACCESS_FLAGS,
       assign<&A::qp_access_flags>},
      {choice("state", kQpStates, "The state to move to"), IBV_QP_STATE, assign<&A::qp_state>},
  };
  return all;
}

}  // namespace

Parameters attribute_options(std::string_view first, std::string_view last) {
  Parameters options;
  for (const Attribute& attribute : attributes()) {
    if (!options.empty() || attribute.parameter.name == first)
      options.push_back(attribute.parameter);
    if (attribute.parameter.name == last) break;
  }
  return options;
}

int apply_attributes(const Call& call, ibv_qp_attr& attr) {
  int mask = 0;
  for (const Attribute& attribute : attributes()) {
    if (!call.has(attribute.parameter.name)) continue;
    attribute.set(attr, call.bits(attribute.parameter.name, 0));
    mask |= attribute.mask;
  }
  return mask;
}

ibv_qp_attr usual_attributes(const Node& node, const Call& call) {
  const auto reads = static_cast<uint8_t>(
      call.number("reads", std::min(kUsualReads, node.device.most_reads_in_flight())));
  return {.path_mtu = node.device.query_port().active_mtu,
          .max_rd_atomic = reads,
          .max_dest_rd_atomic = reads,
          .min_rnr_timer = 12,
          .port_num = 1,
          .timeout = 14,
          .retry_cnt = 7,
          .rnr_retry = 7};
}

}  // namespace uroce::testpmd::prompt
