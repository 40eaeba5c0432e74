/* Writes to the CM device what today's librdmacm does not: older commands, and faulty ones.
 * Usage: cm-commands IPV4-ADDRESS */
#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_user_cm.h>
#include <unistd.h>

#include "loop.h"

enum { ADDR_RESOLVED = 0, ROUTE_RESOLVED = 2, MULTICAST_JOIN = 12, UID = 0x1D, GROUP_UID = 0x2D };

static union {
  struct rdma_ucm_create_id_resp created;
  struct rdma_ucm_destroy_id_resp destroyed;
  struct rdma_ucm_query_route_resp route;
  struct rdma_ucm_event_resp event;
  uint8_t bytes[1024];
} answer;

static int device;
/* The size of the answer that commands allow. */
static uint16_t room = sizeof answer;

/* Returns 0 or an errno. */
static int submit(uint32_t number, const void* body, uint16_t size) {
  struct {
    struct rdma_ucm_cmd_hdr header;
    uint8_t body[512];
  } command = {{number, size, room}, {0}};
  memcpy(command.body, body, size);
  const ssize_t whole = (ssize_t)sizeof command.header + size;
  errno = ENODATA;
  return write(device, &command, whole) == whole ? 0 : errno;
}

#define SEND(name, type, ...)                                             \
  submit(RDMA_USER_CM_CMD_##name, &(struct rdma_ucm_##type){__VA_ARGS__}, \
         sizeof(struct rdma_ucm_##type))
#define ASK(name, type, ...) SEND(name, type, .response = (uintptr_t)&answer, __VA_ARGS__)

static int open_device(void) {
  const int fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
  CHECK(fd >= 0);
  return fd;
}

static uint32_t new_id(uint16_t space) {
  CHECK(ASK(CREATE_ID, create_id, .uid = UID, .ps = space) == 0);
  return answer.created.id;
}

/* The older commands carry either family in a sockaddr_in6. */
static struct sockaddr_in6 ipv4(const char* text, uint16_t port) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
  struct sockaddr_in6 padded = {0};
  CHECK(inet_pton(AF_INET, text, &address.sin_addr) == 1);
  memcpy(&padded, &address, sizeof address);
  return padded;
}

static void expect(uint32_t event, uint32_t id, uint64_t uid) {
  CHECK(ASK(GET_EVENT, get_event, ) == 0);
  CHECK(answer.event.event == event);
  CHECK(answer.event.id == id);
  CHECK(answer.event.uid == uid);
}

static void resolve_the_old_way(const char* own) {
  const uint32_t id = new_id(RDMA_PS_TCP);
  const struct sockaddr_in6 peer = ipv4(own, 7000);
  CHECK(ASK(QUERY_ROUTE, query, .id = id) == 0);
  CHECK(answer.route.node_guid == 0);
  CHECK(SEND(RESOLVE_IP, resolve_ip, .dst_addr = peer, .id = id, .timeout_ms = 1000) == 0);
  expect(ADDR_RESOLVED, id, UID);
  CHECK(SEND(RESOLVE_ROUTE, resolve_route, .id = id) == 0);
  expect(ROUTE_RESOLVED, id, UID);

  memset(&answer, 0xA5, sizeof answer);
  room = offsetof(struct rdma_ucm_query_route_resp, ibdev_index);
  CHECK(ASK(QUERY_ROUTE, query, .id = id) == 0);
  CHECK(answer.bytes[room] == 0xA5);
  room = sizeof answer;
  CHECK(answer.route.node_guid != 0);
  CHECK(answer.route.port_num == 1);
  CHECK(answer.route.num_paths == 1);
  CHECK(memcmp(&answer.route.dst_addr, &peer, sizeof peer) == 0);
  CHECK(memcmp(answer.route.ib_route[0].dgid + 12, &peer.sin6_flowinfo, 4) == 0);
  CHECK(ASK(DESTROY_ID, destroy_id, .id = id) == 0);
  CHECK(answer.destroyed.events_reported == 2);
  CHECK(ASK(DESTROY_ID, destroy_id, .id = id) == ENOENT);
}

static void join_the_old_way(const char* own) {
  const uint32_t id = new_id(RDMA_PS_UDP);
  const struct sockaddr_in6 group = ipv4("239.1.2.3", 0);
  CHECK(ASK(JOIN_IP_MCAST, join_ip_mcast, .addr = group, .id = id) == EINVAL);
  CHECK(SEND(BIND_IP, bind_ip, .addr = ipv4("198.51.100.1", 0), .id = id) == EADDRNOTAVAIL);
  CHECK(SEND(BIND_IP, bind_ip, .addr = ipv4(own, 0), .id = id) == 0);
  CHECK(ASK(JOIN_IP_MCAST, join_ip_mcast, .uid = GROUP_UID, .addr = group, .id = id) == 0);
  const uint32_t membership = answer.created.id;
  CHECK(ASK(JOIN_IP_MCAST, join_ip_mcast, .addr = group, .id = id) == EADDRINUSE);
  expect(MULTICAST_JOIN, membership, GROUP_UID);
  CHECK(answer.event.param.ud.qp_num == 0xFFFFFF);
  CHECK(answer.event.param.ud.qkey == 0x01234567);
  CHECK(ASK(LEAVE_MCAST, destroy_id, .id = membership) == 0);
  CHECK(answer.destroyed.events_reported == 1);
  CHECK(ASK(LEAVE_MCAST, destroy_id, .id = membership) == ENOENT);
  CHECK(ASK(DESTROY_ID, destroy_id, .id = id) == 0);
  CHECK(answer.destroyed.events_reported == 1);
}

static void send_faulty_frames(void) {
  const struct rdma_ucm_cmd_hdr lone = {RDMA_USER_CM_CMD_LISTEN, sizeof(struct rdma_ucm_listen), 0};
  CHECK(write(device, &lone, sizeof lone - 1) == -1);
  CHECK(errno == EINVAL);
  CHECK(write(device, &lone, sizeof lone) == -1);
  CHECK(errno == EINVAL);
  CHECK(submit(RDMA_USER_CM_CMD_LISTEN, &lone, 4) == EINVAL);
  CHECK(submit(1000, &lone, 4) == EINVAL);
  CHECK(submit(RDMA_USER_CM_CMD_GET_OPTION, &lone, 4) == ENOSYS);
  CHECK(SEND(CREATE_ID, create_id, .ps = RDMA_PS_TCP) == EFAULT);
  room = 1;
  CHECK(ASK(CREATE_ID, create_id, .ps = RDMA_PS_TCP) == ENOSPC);
  CHECK(ASK(GET_EVENT, get_event, ) == ENOSPC);
  room = sizeof answer;
}

static void send_faulty_commands(void) {
  const uint32_t id = new_id(RDMA_PS_TCP);
  const uintptr_t value = (uintptr_t)&answer;
  CHECK(ASK(GET_EVENT, get_event, ) == EAGAIN);
  CHECK(ASK(CREATE_ID, create_id, .ps = 7) == EINVAL);
  CHECK(ASK(QUERY, query, .id = id, .option = 99) == ENOSYS);
  CHECK(SEND(BIND_IP, bind_ip, .id = id) == EINVAL);
  CHECK(SEND(BIND, bind, .id = id, .addr_size = 3, .addr.ss_family = AF_INET) == EINVAL);
  CHECK(SEND(RESOLVE_ADDR, resolve_addr, .id = id) == EINVAL);
  CHECK(SEND(RESOLVE_ROUTE, resolve_route, .id = id) == EINVAL);
  CHECK(SEND(CONNECT, connect, .id = id, .conn_param.valid = 1) == EINVAL);
  CHECK(SEND(ACCEPT, accept, .id = id) == EINVAL);
  CHECK(SEND(REJECT, reject, .id = id) == EINVAL);
  CHECK(SEND(DISCONNECT, disconnect, .id = id) == EINVAL);
  CHECK(SEND(NOTIFY, notify, .id = id, .event = IBV_EVENT_COMM_EST) == EINVAL);
  CHECK(ASK(INIT_QP_ATTR, init_qp_attr, .id = id, .qp_state = IBV_QPS_INIT) == EINVAL);
  CHECK(SEND(SET_OPTION, set_option, .optval = value, .id = id, .optlen = 2) == EINVAL);
  CHECK(SEND(SET_OPTION, set_option, .optval = value, .id = id, .optname = 77) == ENOSYS);
  CHECK(SEND(SET_OPTION, set_option, .id = id, .optlen = 1) == EFAULT);
  CHECK(ASK(MIGRATE_ID, migrate_id, .id = id, .fd = STDERR_FILENO) == EINVAL);
  CHECK(ASK(MIGRATE_ID, migrate_id, .id = id, .fd = 999) == ENOENT);
  CHECK(ASK(MIGRATE_ID, migrate_id, .id = id, .fd = device) == 0);

  device = open_device();
  CHECK(SEND(LISTEN, listen, .id = id) == EINVAL);
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  device = open_device();
  resolve_the_old_way(argv[1]);
  join_the_old_way(argv[1]);
  send_faulty_frames();
  send_faulty_commands();
}
