// All that differs between the peer on liburoce and the peer on the system's libibverbs.
#pragma once

#include <rdma/rdma_cma.h>

#include <span>

#include "test/interop/peer/order.h"

#ifdef PEER_ON_UROCE
#include <uroce/uroce.h>
#define VERB(name) uroce_##name
#define CM(name) uroce_cm_##name
#else
#define VERB(name) ibv_##name
#define CM(name) rdma_##name
#define rdma_get_event rdma_get_cm_event
#define rdma_ack_event rdma_ack_cm_event
#endif

namespace uroce::interop::stack {

void start(std::span<char*> arguments);
ibv_context* open_device(const Order& order);
rdma_event_channel* open_cm_channel(ibv_context* context);
/// Returns 0 or an errno.
int set_engine(ibv_qp* qp, unsigned int engine);

/// Returns once standard input can be read. Until then the device, if any, serves its peers.
void await_input(ibv_context* context);
/// Lets the device work for a moment, without spinning.
void rest(ibv_context* context);

void answer_counters(ibv_context* context, Order& order);
/// Why the last call failed.
std::string last_error();

}  // namespace uroce::interop::stack
