/* What programs do with the system's librdmacm. Each habit connects the process to itself.
 * Usage: cm-habits HABIT IPV4-ADDRESS IPV6-ADDRESS */
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <unistd.h>

#include "loop.h"

enum { TIMEOUT_MS = 20000, REJECTED_BY_PROGRAM = 28, NOBODY_LISTENS = 8, SOME_QP = 0x99 };

static const char* own_ipv4;
static const char* own_ipv6;
static struct rdma_event_channel* servers;
static struct rdma_event_channel* clients;

/* Valid until the next call. */
static struct sockaddr* address_of(const char* host) {
  static struct sockaddr_storage address;
  struct addrinfo* found;
  CHECK(getaddrinfo(host, "7000", &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) == 0);
  memcpy(&address, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return (struct sockaddr*)&address;
}

static bool is_readable(const struct rdma_event_channel* channel, int timeout_ms) {
  return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

static struct rdma_cm_event* fetch(struct rdma_event_channel* channel,
                                   enum rdma_cm_event_type type) {
  struct rdma_cm_event* event;
  CHECK(is_readable(channel, TIMEOUT_MS));
  CHECK(rdma_get_cm_event(channel, &event) == 0);
  CHECK(event->event == type);
  return event;
}

/* The copy's private data is gone. */
static struct rdma_cm_event await(struct rdma_event_channel* channel,
                                  enum rdma_cm_event_type type) {
  struct rdma_cm_event* event = fetch(channel, type);
  const struct rdma_cm_event copy = *event;
  CHECK(rdma_ack_cm_event(event) == 0);
  return copy;
}

static struct rdma_cm_id* new_id(struct rdma_event_channel* channel) {
  struct rdma_cm_id* id;
  CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
  return id;
}

static struct rdma_cm_id* start_listening(struct rdma_cm_id* id, const char* host) {
  CHECK(rdma_bind_addr(id, address_of(host)) == 0);
  CHECK(rdma_listen(id, 0) == 0);
  return id;
}

static struct rdma_cm_id* resolve(struct rdma_cm_id* id, const char* host) {
  CHECK(rdma_resolve_addr(id, NULL, address_of(host), TIMEOUT_MS) == 0);
  await(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  CHECK(rdma_resolve_route(id, TIMEOUT_MS) == 0);
  await(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return id;
}

static struct rdma_cm_id* request_without_qp(const char* host) {
  struct rdma_cm_id* id = resolve(new_id(clients), host);
  CHECK(rdma_connect(id, &(struct rdma_conn_param){.qp_num = SOME_QP}) == 0);
  return id;
}

static void add_qp(struct rdma_cm_id* id) {
  struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC, .sq_sig_all = 1};
  CHECK(rdma_create_qp(id, NULL, &attr) == 0);
}

struct pair {
  struct rdma_cm_id *client, *server;
};

static struct pair connect_to(struct rdma_cm_id* client, const struct rdma_cm_id* listener) {
  add_qp(client);
  CHECK(rdma_connect(client, NULL) == 0);
  const struct rdma_cm_event request = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
  CHECK(request.listen_id == listener);
  add_qp(request.id);
  CHECK(rdma_accept(request.id, NULL) == 0);
  await(clients, RDMA_CM_EVENT_ESTABLISHED);
  CHECK(await(servers, RDMA_CM_EVENT_ESTABLISHED).id == request.id);
  return (struct pair){client, request.id};
}

static void send_and_compare(struct pair pair) {
  char texts[2][16] = {"over the CM"};
  struct ibv_mr* mr = rdma_reg_msgs(pair.client, texts, sizeof texts);
  struct ibv_wc done;
  CHECK(mr != NULL);
  CHECK(rdma_post_recv(pair.server, NULL, texts[1], sizeof texts[1], mr) == 0);
  CHECK(rdma_post_send(pair.client, NULL, texts[0], sizeof texts[0], mr, 0) == 0);
  CHECK(rdma_get_send_comp(pair.client, &done) == 1);
  CHECK(done.status == IBV_WC_SUCCESS);
  CHECK(rdma_get_recv_comp(pair.server, &done) == 1);
  CHECK(done.status == IBV_WC_SUCCESS);
  CHECK(strcmp(texts[0], texts[1]) == 0);
  CHECK(rdma_dereg_mr(mr) == 0);
}

static void listen_on_both_wildcards(void) {
  struct rdma_cm_id* ipv4 = start_listening(new_id(servers), "0.0.0.0");
  struct rdma_cm_id* ipv6 = new_id(servers);
  CHECK(ipv4->verbs == NULL);
  CHECK(rdma_bind_addr(ipv6, address_of("::")) == -1);
  CHECK(errno == EADDRINUSE);
  CHECK(rdma_set_option(ipv6, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &(int){1}, sizeof(int)) == 0);
  start_listening(ipv6, "::");
  send_and_compare(connect_to(resolve(new_id(clients), own_ipv4), ipv4));
  send_and_compare(connect_to(resolve(new_id(clients), own_ipv6), ipv6));
}

static void listen_again_while_connected(void) {
  struct rdma_cm_id* listener = start_listening(new_id(servers), "127.0.0.1");
  const struct pair first = connect_to(resolve(new_id(clients), "127.0.0.1"), listener);
  CHECK(rdma_destroy_id(listener) == 0);
  listener = start_listening(new_id(servers), "127.0.0.1");
  send_and_compare(connect_to(resolve(new_id(clients), "127.0.0.1"), listener));
  send_and_compare(first);
}

static void see_the_route_and_options(void) {
  uint8_t tos = 0x68;
  uint8_t timeout = 12;
  struct rdma_cm_id* id = new_id(clients);
  CHECK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1) == 0);
  CHECK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1) == 0);
  const struct rdma_cm_id* listener = start_listening(new_id(servers), own_ipv6);
  const struct pair pair = connect_to(resolve(id, own_ipv6), listener);
  CHECK(listener->verbs == id->verbs);
  CHECK(id->port_num == 1);
  CHECK(rdma_get_dst_port(pair.server) == rdma_get_src_port(id));
  CHECK(rdma_get_src_port(id) != 0);

  const struct rdma_route* route = &pair.server->route;
  const struct in6_addr own = ((struct sockaddr_in6*)address_of(own_ipv6))->sin6_addr;
  CHECK(memcmp(&route->addr.dst_sin6.sin6_addr, &own, sizeof own) == 0);
  CHECK(memcmp(&route->addr.addr.ibaddr.sgid, &own, sizeof own) == 0);
  CHECK(route->num_paths == 1);
  CHECK(memcmp(&route->path_rec->dgid, &own, sizeof own) == 0);

  struct ibv_qp_attr qp;
  CHECK(ibv_query_qp(pair.server->qp, &qp, IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_PATH_MTU,
                     &(struct ibv_qp_init_attr){0}) == 0);
  CHECK(qp.timeout == timeout);
  CHECK(qp.ah_attr.grh.traffic_class == tos);
  CHECK(route->path_rec->traffic_class == tos);
  CHECK(route->path_rec->mtu == qp.path_mtu);
  CHECK(ntohl(route->path_rec->flow_label) == qp.ah_attr.grh.flow_label);
}

static void be_rejected(void) {
  request_without_qp(own_ipv4);
  CHECK(await(clients, RDMA_CM_EVENT_REJECTED).status == NOBODY_LISTENS);
  start_listening(new_id(servers), "0.0.0.0");
  request_without_qp(own_ipv4);
  const struct rdma_cm_event request = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
  CHECK(request.param.conn.qp_num == SOME_QP);
  CHECK(rdma_reject(request.id, "busy", 4) == 0);
  const struct rdma_cm_event* answer = fetch(clients, RDMA_CM_EVENT_REJECTED);
  CHECK(answer->status == REJECTED_BY_PROGRAM);
  CHECK(answer->param.conn.private_data_len == 148);
  CHECK(strcmp(answer->param.conn.private_data, "busy") == 0);
}

static void listen_a_moment_late(void) {
  request_without_qp(own_ipv4);
  CHECK(!is_readable(clients, 20));
  start_listening(new_id(servers), "0.0.0.0");
  await(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
}

static void accept_too_late(void) {
  const struct rdma_cm_id* listener = start_listening(new_id(servers), "0.0.0.0");
  struct rdma_cm_id* client = request_without_qp(own_ipv4);
  struct rdma_cm_id* late = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
  CHECK(rdma_destroy_id(client) == 0);
  /* The next event is that of the next request, which came after the client gave up. */
  connect_to(resolve(new_id(clients), own_ipv4), listener);
  CHECK(rdma_accept(late, &(struct rdma_conn_param){.qp_num = SOME_QP}) == -1);
  CHECK(errno == EINVAL);
  CHECK(rdma_destroy_id(late) == 0);
}

static void migrate_a_listener(void) {
  struct rdma_event_channel* first = rdma_create_event_channel();
  struct rdma_cm_id* listener = start_listening(new_id(first), "0.0.0.0");
  request_without_qp(own_ipv4);
  CHECK(is_readable(first, TIMEOUT_MS));
  CHECK(rdma_migrate_id(listener, servers) == 0);
  CHECK(!is_readable(first, 0));
  rdma_destroy_event_channel(first);
  CHECK(await(servers, RDMA_CM_EVENT_CONNECT_REQUEST).listen_id == listener);
}

static void close_a_channel_in_use(void) {
  const struct rdma_cm_id* listener = start_listening(new_id(servers), "0.0.0.0");
  connect_to(resolve(new_id(clients), own_ipv4), listener);
  rdma_destroy_event_channel(servers);
  await(clients, RDMA_CM_EVENT_DISCONNECTED);
  start_listening(new_id(clients), "0.0.0.0");
}

static void move_a_channels_descriptor(void) {
  const struct rdma_cm_id* listener = start_listening(new_id(servers), "0.0.0.0");
  for (int way = 0; way < 3; ++way) {
    const int old = servers->fd;
    if (way == 0) servers->fd = dup(old);
    if (way == 1) servers->fd = fcntl(old, F_DUPFD, 200);
    if (way == 2) servers->fd = dup2(old, 300);
    CHECK(close(old) == 0);
    connect_to(resolve(new_id(clients), own_ipv4), listener);
  }
  rdma_destroy_event_channel(servers);
  await(clients, RDMA_CM_EVENT_DISCONNECTED);
}

static void wait_for_edges(void) {
  const int poller = epoll_create1(0);
  struct epoll_event edge = {.events = EPOLLIN | EPOLLET};
  CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, clients->fd, &edge) == 0);
  for (int unread = 0; unread < 3; ++unread) {
    CHECK(rdma_resolve_addr(new_id(clients), NULL, address_of(own_ipv4), TIMEOUT_MS) == 0);
    CHECK(epoll_wait(poller, &edge, 1, TIMEOUT_MS) == 1);
  }
}

static atomic_bool is_acknowledged;

static void* acknowledge_later(void* event) {
  usleep(50000);
  is_acknowledged = true;
  rdma_ack_cm_event(event);
  return NULL;
}

static void destroy_before_acknowledging(void) {
  struct rdma_cm_id* id = new_id(clients);
  pthread_t thread;
  CHECK(rdma_resolve_addr(id, NULL, address_of(own_ipv4), TIMEOUT_MS) == 0);
  struct rdma_cm_event* fetched = fetch(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
  /* This one's event is never fetched, so it is not waited for. */
  CHECK(rdma_resolve_route(id, TIMEOUT_MS) == 0);
  CHECK(pthread_create(&thread, NULL, acknowledge_later, fetched) == 0);
  CHECK(rdma_destroy_id(id) == 0);
  CHECK(is_acknowledged);
  CHECK(!is_readable(clients, 0));
  CHECK(pthread_join(thread, NULL) == 0);
}

static void ignore(int signal) { (void)signal; }

static void* wait_for_ever(void* channel) {
  rdma_get_cm_event(channel, &(struct rdma_cm_event*){NULL});
  return NULL;
}

static void give_up_waiting(void) {
  struct rdma_cm_event* event;
  CHECK(fcntl(clients->fd, F_SETFL, O_NONBLOCK) == 0);
  CHECK(rdma_get_cm_event(clients, &event) == -1);
  CHECK(errno == EAGAIN);

  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL) == 0);
  CHECK(rdma_get_cm_event(servers, &event) == -1);
  CHECK(errno == EINTR);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL) == 0);

  pthread_t thread;
  void* result;
  CHECK(pthread_create(&thread, NULL, wait_for_ever, servers) == 0);
  CHECK(pthread_cancel(thread) == 0);
  CHECK(pthread_join(thread, &result) == 0);
  CHECK(result == PTHREAD_CANCELED);
  resolve(new_id(servers), own_ipv4);
}

/* For a server in another process, which must hear of it. */
static void exit_while_connected(void) {
  struct rdma_cm_id* id = resolve(new_id(clients), own_ipv4);
  add_qp(id);
  CHECK(rdma_connect(id, NULL) == 0);
  await(clients, RDMA_CM_EVENT_ESTABLISHED);
}

static void await_a_disconnect(void) {
  start_listening(new_id(servers), "0.0.0.0");
  struct rdma_cm_id* id = await(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
  add_qp(id);
  CHECK(rdma_accept(id, NULL) == 0);
  await(servers, RDMA_CM_EVENT_ESTABLISHED);
  await(servers, RDMA_CM_EVENT_DISCONNECTED);
}

static const struct {
  const char* name;
  void (*run)(void);
} habits[] = {
    {"listen-on-both-wildcards", listen_on_both_wildcards},
    {"listen-again-while-connected", listen_again_while_connected},
    {"see-the-route-and-options", see_the_route_and_options},
    {"be-rejected", be_rejected},
    {"listen-a-moment-late", listen_a_moment_late},
    {"accept-too-late", accept_too_late},
    {"migrate-a-listener", migrate_a_listener},
    {"close-a-channel-in-use", close_a_channel_in_use},
    {"move-a-channels-descriptor", move_a_channels_descriptor},
    {"wait-for-edges", wait_for_edges},
    {"destroy-before-acknowledging", destroy_before_acknowledging},
    {"give-up-waiting", give_up_waiting},
    {"exit-while-connected", exit_while_connected},
    {"await-a-disconnect", await_a_disconnect},
};

int main(int argc, char** argv) {
  size_t chosen = 0;
  CHECK(argc == 4);
  while (strcmp(habits[chosen].name, argv[1]) != 0)
    CHECK(++chosen < sizeof habits / sizeof *habits);
  own_ipv4 = argv[2];
  own_ipv6 = argv[3];
  servers = rdma_create_event_channel();
  clients = rdma_create_event_channel();
  CHECK(servers != NULL);
  CHECK(clients != NULL);
  habits[chosen].run();
}
