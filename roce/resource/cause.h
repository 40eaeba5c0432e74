// Exactly why a request failed. The value is a completion's vendor_err, so add only at the end.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace uroce::roce {

enum class Cause : uint8_t {
  none,
  flushed,

  local_key,
  local_domain,
  local_rights,
  local_bounds,
  local_fault,
  message_too_long,
  no_read_depth,
  bind_window,
  bind_region,
  bind_rights,
  bind_bounds,
  invalidate_key,

  timeout,
  sequence_retries,
  unreachable,
  link_down,
  link_mtu,
  rnr_retries,
  nak_invalid_request,
  nak_remote_access,
  nak_remote_operation,
  nak_invalid_rd_request,
  response_opcode,
  response_size,

  no_receive,
  request_opcode,
  request_order,
  qp_rights,
  misaligned,
  too_many_reads,
  path_mtu,
  request_length,
  receive_too_small,
  remote_key,
  remote_domain,
  remote_rights,
  remote_bounds,
  remote_fault,
  remote_invalidate,
  xrc_srq,

  cq_overrun,
  asked,
  inherited,
  injected,

  ah_domain,
};

struct CauseInfo {
  Cause cause;
  /// The completion status of the work request that fails.
  ibv_wc_status status;
  const char* text;
  /// How a responder tells its peer, and its own program when no receive is in use.
  uint8_t nak = 0;
  ibv_event_type event = IBV_EVENT_QP_FATAL;
};

const CauseInfo& info_of(Cause cause);
const char* describe_vendor_error(uint32_t vendor_err);

}  // namespace uroce::roce
