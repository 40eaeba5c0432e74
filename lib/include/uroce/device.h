/* A uroce device: its options, polling, errors, limits and counters. Any thread may call any
 * function unless its comment says otherwise: see <uroce/uroce.h>.
 *
 * An engine runs the transport for a set of QPs, on one pair of the port's queues. A device has one
 * engine unless uroce_port_attr.engines asks for more.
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

/* The largest count or size of each kind of object. The names follow ibv_device_attr's max_X. */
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
  /* The program promises that no two threads use the device at once, so the device takes no
   * locks. */
  UROCE_DEVICE_SINGLE_THREADED = 1 << 0,
  /* QP numbers and keys count up from small values, for peers with narrow fields. */
  UROCE_DEVICE_PREDICTABLE_IDS = 1 << 1,
  /* Has no effect: memory that is unmapped under a region always gives an error completion. */
  UROCE_DEVICE_GUARD_MEMORY = 1 << 2,
  /* A thread of the library's own polls whenever the program does not, and sleeps when idle. */
  UROCE_DEVICE_PROGRESS_THREAD = 1 << 3,
  /* Only uroce_poll() and uroce_poll_engine() run the engines, from lcores that do nothing else.
   * Posting a request and polling a CQ only write and read the queues. */
  UROCE_DEVICE_DEDICATED_POLLING = 1 << 4,
  /* Plain go-back-N, as in the standard: no held packets, probes, selective
   * acknowledgement or congestion window. */
  UROCE_DEVICE_TEXTBOOK_RECOVERY = 1 << 5,
  /* No ECN, CNPs, DCQCN or congestion window. */
  UROCE_DEVICE_NO_CONGESTION_CONTROL = 1 << 6,
  /* The program promises to poll again, or call a control verb, soon after every completion. The
   * device may then delay an ACK that the sender did not ask for, so that one ACK covers many
   * messages. That saves CPU time at both ends. */
  UROCE_DEVICE_KEEPS_POLLING = 1 << 7,
};

struct uroce_device_attr {
  size_t size;
  /* Lower limits than the device's own, or NULL. */
  const struct uroce_limits* limits;
  /* If not 0, QP numbers and keys are the same in every run. With 0 they are random. */
  uint64_t seed;
  uint32_t flags; /* enum uroce_device_flags */
  /* The most packets that one QP may have unacknowledged, up to 65,536. By default the window
   * adapts to the path, within `window_memory`. With UROCE_DEVICE_TEXTBOOK_RECOVERY or
   * UROCE_DEVICE_NO_CONGESTION_CONTROL the default is 256. */
  uint32_t window;
  /* The most bytes that each engine may use for packets that arrived after a lost one: 256 MiB by
   * default, and at least 64 KiB. The memory is allocated only when packets are lost. */
  uint64_t window_memory;
};

/* Closes the device and its port, and destroys the objects that are left. Returns 0. No other
 * thread may be using the device. */
int uroce_close_device(struct ibv_context* context);

/* Polls each engine once: receives a burst, runs the timers that are due, and sends a burst.
 * Returns the number of frames received and sent. An engine that another thread is running is
 * skipped, so 0 does not prove that the device is idle.
 *
 * Without a progress thread, the device sends and receives only while some thread calls this, polls
 * a CQ of the device, or waits in uroce_get_cq_event() or uroce_get_async_event(). So the target of
 * a READ or WRITE must poll too. */
int uroce_poll(struct ibv_context* context);

/* Returns the number of engines. A frame may arrive at any engine, so the program must poll them
 * all. Polling a CQ runs only the engines of that CQ's QPs, unless the device has a progress
 * thread: then any poll runs them all. */
int uroce_engine_count(struct ibv_context* context);

/* As uroce_poll(), for one engine. Returns -EINVAL if there is no such engine. */
int uroce_poll_engine(struct ibv_context* context, unsigned int engine);

/* Moves a QP to another engine; a new QP starts on the engine with the fewest QPs. Returns 0,
 * EINVAL if there is no such engine, or EBUSY unless the QP is in RESET or INIT. */
int uroce_set_qp_engine(struct ibv_qp* qp, unsigned int engine);

/* Turns UROCE_DEVICE_TEXTBOOK_RECOVERY and UROCE_DEVICE_NO_CONGESTION_CONTROL on if they are in
 * `flags`, and off if they are not. Returns 0, or EBUSY while the device has a QP. */
int uroce_set_recovery(struct ibv_context* context, uint32_t flags);

/* Returns why the calling thread's last failed call failed, and how to fix it. The text is valid
 * until that thread's next failure. */
const char* uroce_last_error(void);

/* Returns the exact cause of an error completion in words, given its vendor_err. */
const char* uroce_vendor_err_str(uint32_t vendor_err);

/* Sends the log lines of all devices to `write` in place of standard error; NULL undoes that.
 * `write` may run in any thread, the library's own included, and must call no verb. */
void uroce_set_log(void (*write)(void* argument, const char* line), void* argument);

/* Fills in the limits in force, and in `used` how many objects and bytes of device memory are in
 * use. Either pointer may be NULL. Returns 0 or an errno. */
int uroce_query_limits(struct ibv_context* context, struct uroce_limits* limits,
                       struct uroce_limits* used);

/* Sets one of the 16 P_Keys, and raises IBV_EVENT_PKEY_CHANGE. Index 0 starts as 0xffff and the
 * others as 0, which matches nothing. `pkey` is in host order. Returns 0 or an errno. */
int uroce_set_pkey(struct ibv_context* context, unsigned int index, uint16_t pkey);

struct uroce_counter {
  const char* name; /* valid for as long as the library is loaded */
  uint64_t value;
};

/* Each fills in up to `capacity` counters, of the device or of one QP. Returns how many counters
 * exist, which may exceed `capacity`, or a negative errno. */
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

/* Fills in a QP's PSNs and what its send queue waits for. Set status->size first. Returns 0 or an
 * errno. */
int uroce_query_qp_status(struct ibv_qp* qp, struct uroce_qp_status* status);

#ifdef __cplusplus
}
#endif

#endif
