#include "roce/resource/cause.h"

#include <array>

#include "roce/wire/syndrome.h"

namespace uroce::roce {
namespace {

using enum Cause;

constexpr CauseInfo bad_buffer(Cause cause, const char* text) {
  return {cause, IBV_WC_LOC_PROT_ERR, text, wire::kNakRemoteOperation};
}

constexpr CauseInfo bad_request(Cause cause, ibv_event_type event, const char* text) {
  return {cause, IBV_WC_REM_INV_REQ_ERR, text, wire::kNakInvalidRequest, event};
}

constexpr CauseInfo bad_access(Cause cause, const char* text) {
  return {cause, IBV_WC_LOC_ACCESS_ERR, text, wire::kNakRemoteAccess, IBV_EVENT_QP_ACCESS_ERR};
}

constexpr auto kCauses = std::to_array<CauseInfo>({
    {none, IBV_WC_SUCCESS, "no error"},
    {flushed, IBV_WC_WR_FLUSH_ERR, "flushed, as the QP is in an error state"},

    bad_buffer(local_key, "an SGE's lkey names no region"),
    bad_buffer(local_domain, "an SGE's region is in another PD"),
    bad_buffer(local_rights, "an SGE's region lacks IBV_ACCESS_LOCAL_WRITE"),
    bad_buffer(local_bounds, "an SGE reaches outside its region"),
    bad_buffer(local_fault, "an SGE's memory is unmapped or protected"),
    {message_too_long, IBV_WC_LOC_LEN_ERR,
     "the message is over 2 GiB, or a datagram is over the port's MTU"},
    {no_read_depth, IBV_WC_LOC_QP_OP_ERR, "READs and atomics need a max_rd_atomic of 1 or more"},
    {bind_window, IBV_WC_MW_BIND_ERR,
     "the window is gone, in another PD, of the other type, or of type 2 and still bound"},
    {bind_region, IBV_WC_MW_BIND_ERR, "the region to bind is gone, in another PD, or zero-based"},
    {bind_rights, IBV_WC_MW_BIND_ERR,
     "the region lacks IBV_ACCESS_MW_BIND or IBV_ACCESS_LOCAL_WRITE, or a window cannot have "
     "those flags"},
    {bind_bounds, IBV_WC_MW_BIND_ERR,
     "the window reaches outside its region, or is empty and of type 2"},
    {invalidate_key, IBV_WC_MW_BIND_ERR, "the key names no type 2 window bound to this QP"},

    {timeout, IBV_WC_RETRY_EXC_ERR,
     "the peer did not answer: check that it runs, and its QP's number, state and PSN"},
    {sequence_retries, IBV_WC_RETRY_EXC_ERR,
     "the peer kept missing the same packet: check the starting PSNs and the network's MTU"},
    {unreachable, IBV_WC_RETRY_EXC_ERR,
     "the peer is unreachable: there is no route, or no answer to ARP or neighbour discovery"},
    {link_down, IBV_WC_RETRY_EXC_ERR, "the link is down"},
    {link_mtu, IBV_WC_RETRY_EXC_ERR, "the link's MTU has fallen below what the path MTU needs"},
    {rnr_retries, IBV_WC_RNR_RETRY_EXC_ERR, "the peer posted no receive within rnr_retry tries"},
    {nak_invalid_request, IBV_WC_REM_INV_REQ_ERR,
     "the peer refused the request as invalid: check that the path MTUs agree, and its QP's access "
     "flags, receive size and max_dest_rd_atomic"},
    {nak_remote_access, IBV_WC_REM_ACCESS_ERR,
     "the peer refused access: check the rkey, the range and the region's rights"},
    {nak_remote_operation, IBV_WC_REM_OP_ERR, "the peer failed, as with a bad receive buffer"},
    {nak_invalid_rd_request, IBV_WC_REM_INV_RD_REQ_ERR, "the peer reports an invalid RD request"},
    {response_opcode, IBV_WC_BAD_RESP_ERR, "the peer's response is of the wrong kind"},
    {response_size, IBV_WC_BAD_RESP_ERR,
     "a READ response has the wrong size: check that the path MTUs agree"},

    {no_receive, IBV_WC_GENERAL_ERR, "no receive is posted"},
    bad_request(request_opcode, IBV_EVENT_QP_REQ_ERR, "the peer sent an unknown opcode"),
    bad_request(request_order, IBV_EVENT_QP_REQ_ERR, "the peer sent opcodes in a wrong order"),
    bad_request(qp_rights, IBV_EVENT_QP_REQ_ERR, "qp_access_flags forbid the peer's request"),
    bad_request(misaligned, IBV_EVENT_QP_ACCESS_ERR, "the peer's atomic is not 8-byte aligned"),
    bad_request(too_many_reads, IBV_EVENT_QP_ACCESS_ERR,
                "the peer has more READs and atomics in flight than max_dest_rd_atomic"),
    bad_request(path_mtu, IBV_EVENT_QP_ACCESS_ERR,
                "the peer's packets do not fit our path MTU: set the same at both ends"),
    bad_request(request_length, IBV_EVENT_QP_ACCESS_ERR,
                "the peer's data and the length that it gave disagree"),
    {receive_too_small, IBV_WC_LOC_LEN_ERR, "the message is longer than the receive buffer",
     wire::kNakInvalidRequest},
    bad_access(remote_key, "the peer's rkey names no region or bound window"),
    bad_access(remote_domain, "the peer's rkey belongs to another PD or QP"),
    bad_access(remote_rights, "the peer's rkey does not allow its request"),
    bad_access(remote_bounds, "the peer's request reaches outside its region or window"),
    bad_access(remote_fault, "the memory that the peer asked for is unmapped or protected"),
    // The specification has no NAK for this fault (class J), so only earlier requests get an ACK.
    {remote_invalidate, IBV_WC_REM_INV_REQ_ERR,
     "the key that the peer invalidates names no type 2 window bound to this QP", wire::kAck},
    bad_request(xrc_srq, IBV_EVENT_QP_REQ_ERR, "the peer named no SRQ of this XRC domain"),

    {cq_overrun, IBV_WC_GENERAL_ERR, "a CQ of the QP overran: make it larger, or poll it sooner"},
    {asked, IBV_WC_WR_FLUSH_ERR, "the program moved the QP to the error state"},
    {inherited, IBV_WC_WR_FLUSH_ERR,
     "the QP was inherited through fork(), and only the parent can use it"},
    {injected, IBV_WC_WR_FLUSH_ERR, "uroce-run --fail-qp put the QP in the error state"},

    {ah_domain, IBV_WC_LOC_QP_OP_ERR, "the address handle is in another PD"},
});

constexpr bool in_order() {
  for (size_t i = 0; i < kCauses.size(); ++i) {
    if (kCauses[i].cause != static_cast<Cause>(i)) return false;
  }
  return true;
}
static_assert(in_order() && kCauses.back().cause == ah_domain);

}  // namespace

const CauseInfo& info_of(Cause cause) { return kCauses[static_cast<size_t>(cause)]; }

const char* describe_vendor_error(uint32_t vendor_err) {
  return vendor_err < kCauses.size() ? kCauses[vendor_err].text : "unknown cause";
}

}  // namespace uroce::roce
