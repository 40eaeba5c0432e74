/* A uroce device: its options, who polls it, and what it can tell of itself.
 *
 * A struct that starts with `size` may grow at its end in a later release. Zero it, set `size` to
 * its sizeof, and fill in what you need: a zero field takes the default. */
#ifndef UROCE_DEVICE_H
#define UROCE_DEVICE_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* How many of each object, and how large. */
struct uroce_limits {
  size_t size;
  uint64_t mr_size;
  uint64_t dm_size; /* all device memory together */
  uint32_t qp;
  uint32_t qp_wr;
  uint32_t sge;
  uint32_t inline_data;
  uint32_t rd_atomic;
  uint32_t pd;
  uint32_t mr;
  uint32_t mw;
  uint32_t cq;
  uint32_t cqe;
  uint32_t srq;
  uint32_t srq_wr;
  uint32_t ah;
  uint32_t xrcd;
  uint32_t mcast_grp;
  uint32_t mcast_qp_attach; /* QPs in one group */
};

enum uroce_device_flags {
  /* A promise that no two threads ever use the device at once. It then takes no locks. */
  UROCE_DEVICE_SINGLE_THREADED = 1 << 0,
  /* QP numbers and keys count up from small values, for peers with narrow fields. */
  UROCE_DEVICE_PREDICTABLE_IDS = 1 << 1,
  /* Has no effect: memory that is unmapped under a region always gives an error completion. */
  UROCE_DEVICE_GUARD_MEMORY = 1 << 2,
  /* A thread of the library's own polls whenever the program does not, and sleeps when idle. */
  UROCE_DEVICE_PROGRESS_THREAD = 1 << 3,
  /* Only uroce_poll() and uroce_poll_engine() move the engines, from lcores that do nothing else.
   * Posting and polling a CQ just use the rings. */
  UROCE_DEVICE_DEDICATED_POLLING = 1 << 4,
  /* Plain go-back-N, as in the standard: no held packets, probes, selective
   * acknowledgement or congestion window. */
  UROCE_DEVICE_TEXTBOOK_RECOVERY = 1 << 5,
  /* No ECN, CNPs, DCQCN or congestion window. */
  UROCE_DEVICE_NO_CONGESTION_CONTROL = 1 << 6,
  /* A promise to poll again, or call a control verb, soon after any completion. A message whose
   * sender asked for no ACK may then share a later one, which saves CPU time at both ends. */
  UROCE_DEVICE_KEEPS_POLLING = 1 << 7,
};

struct uroce_device_attr {
  size_t size;
  /* Lower limits than the device's own, or NULL. */
  const struct uroce_limits* limits;
  /* Makes QP numbers and keys the same in every run; 0 draws them afresh. */
  uint64_t seed;
  uint32_t flags;
  /* Packets that one QP may have unacknowledged, 65,536 at most. By default the window follows
   * the path, up to `window_memory`; with either of the two flags that turn that off, it is 256. */
  uint32_t window;
  /* Bytes that each engine may take to hold packets behind lost ones: 256 MiB by default, and
   * 64 KiB at least. They are taken only as loss demands. */
  uint64_t window_memory;
};

/* Closes the device and its port, and destroys the objects that are left. Returns 0. */
int uroce_close_device(struct ibv_context* context);

/* One step of each engine: takes a burst of frames, runs due timers and sends a burst. Returns how
 * many frames came and went; 0 also if another thread is in the engine.
 *
 * Without a progress thread, nothing moves unless some thread calls this, polls a CQ of the device,
 * or waits in uroce_get_cq_event() or uroce_get_async_event(). That holds for the target of a READ
 * or WRITE too. */
int uroce_poll(struct ibv_context* context);

/* A device has an engine for each queue of its port. A frame may arrive on any queue, so all
 * must be polled; polling a CQ moves only the engines that feed it. With a progress thread, any
 * poll moves them all. */
int uroce_engine_count(struct ibv_context* context);

/* As uroce_poll(), for one engine. Returns -EINVAL if there is no such engine. */
int uroce_poll_engine(struct ibv_context* context, unsigned int engine);

/* A new QP lives on the engine that has the fewest. This moves one that is in RESET or INIT.
 * Returns 0 or an errno. */
int uroce_set_qp_engine(struct ibv_qp* qp, unsigned int engine);

/* Replaces UROCE_DEVICE_TEXTBOOK_RECOVERY and UROCE_DEVICE_NO_CONGESTION_CONTROL with those of the
 * two that are in `flags`. Returns 0, or EBUSY while the device has a QP. */
int uroce_set_recovery(struct ibv_context* context, uint32_t flags);

/* Why this thread's last failed call failed, and how to mend it. Valid until its next failure. */
const char* uroce_last_error(void);

/* The exact cause of an error completion, from its vendor_err. */
const char* uroce_vendor_err_str(uint32_t vendor_err);

/* Sends each log line to `write` in place of standard error; NULL restores that. */
void uroce_set_log(void (*write)(void* argument, const char* line), void* argument);

/* The limits in force, and how many objects and bytes of device memory are in use. Either pointer
 * may be NULL. Returns 0 or an errno. */
int uroce_query_limits(struct ibv_context* context, struct uroce_limits* limits,
                       struct uroce_limits* used);

/* Sets one of the 16 P_Keys, and raises IBV_EVENT_PKEY_CHANGE. Index 0 starts as 0xffff and the
 * others as 0, which matches nothing. `pkey` is in host order. Returns 0 or an errno. */
int uroce_set_pkey(struct ibv_context* context, unsigned int index, uint16_t pkey);

struct uroce_counter {
  const char* name; /* valid for as long as the library is loaded */
  uint64_t value;
};

/* Both fill in up to `capacity` counters and return how many there are, or a negative errno. */
int uroce_query_counters(struct ibv_context* context, struct uroce_counter* counters,
                         size_t capacity);
int uroce_query_qp_counters(struct ibv_qp* qp, struct uroce_counter* counters, size_t capacity);

struct uroce_qp_status {
  size_t size;
  /* What holds up the send queue: "nothing", "state", "acknowledgement", "window", "credits",
   * "rnr_timer", "read_depth", "fence", "rate_limit", "congestion", "neighbour" or "port". */
  const char* waiting_for;
  uint64_t round_trip_ns; /* smoothed; 0 until measured */
  uint32_t next_psn;
  uint32_t unacknowledged_psn;
  uint32_t expected_psn;
  uint32_t msn;
  int32_t credits;     /* receives that the peer has promised, or -1 if it sets no limit */
  uint32_t vendor_err; /* why the QP is in ERR or SQE, or 0 */
  uint32_t engine;
  uint32_t reserved; /* 0 */
  /* How loss is repaired: "selective" once a uroce peer has agreed, or else "standard" or
   * "textbook". It is "none" unless the QP is reliable and connected. */
  const char* recovery;
  uint64_t window; /* packets that may be in flight now */
};

/* Returns 0 or an errno. */
int uroce_query_qp_status(struct ibv_qp* qp, struct uroce_qp_status* status);

#ifdef __cplusplus
}
#endif

#endif
