/* Appends the messages of a stream (see stream.h) to a file, until one is empty.
 *
 *   stream_receiver EAL-OPTIONS -- 192.0.2.1/24 192.0.2.2 FILE [SENDER-MAC]
 *
 * Give the MAC of a sender that answers no ARP. */
#include <rte_eal.h>
#include <stdio.h>

#include "stream.h"

static char ring[STREAM_SLOTS][STREAM_SLOT_SIZE];

/* A WRITE with immediate uses up a receive, but none of its memory. */
static void allow_message(struct ibv_qp* qp) {
  struct ibv_recv_wr request = {0};
  struct ibv_recv_wr* bad;
  check(ibv_post_recv(qp, &request, &bad) == 0);
}

int main(int argc, char** argv) {
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used < 4)
    errx(2, "usage: EAL-OPTIONS -- ADDRESS/LENGTH SENDER FILE [MAC]");
  argv += used;
  FILE* file = fopen(argv[3], "wb");
  if (file == NULL) err(1, "cannot make the file");

  const struct uroce_port_attr port = {.size = sizeof port, .address = argv[1]};
  struct ibv_context* context = uroce_open_device(&port, NULL);
  check(context != NULL);
  if (argv[4] != NULL) check(uroce_set_neighbour(context, argv[2], argv[4]) == 0);
  struct ibv_pd* pd = uroce_alloc_pd(context);
  const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  check(pd != NULL && uroce_reg_mr_keyed(pd, ring, sizeof ring, 0, access, STREAM_KEY) != NULL);
  struct ibv_qp* qp = stream_connect(pd, argv[2]);
  /* A message lands before its last packet asks for a receive, so one slot must stay spare. */
  for (int i = 1; i < STREAM_SLOTS; ++i) allow_message(qp);
  warnx("listening");

  for (uint32_t count = 0;; ++count) {
    struct ibv_wc wc;
    while (ibv_poll_cq(qp->recv_cq, 1, &wc) == 0) continue;
    if (wc.status != IBV_WC_SUCCESS) errx(1, "%s", uroce_vendor_err_str(wc.vendor_err));
    if (ntohl(wc.imm_data) != count || wc.byte_len > STREAM_SLOT_SIZE) {
      errx(1, "message %u has number %u and %u bytes", count, ntohl(wc.imm_data), wc.byte_len);
    }
    if (wc.byte_len == 0) break;
    if (fwrite(ring[count % STREAM_SLOTS], wc.byte_len, 1, file) != 1) err(1, "cannot write");
    allow_message(qp);
  }
  if (fclose(file) != 0) err(1, "cannot write");
  return uroce_close_device(context);
}
