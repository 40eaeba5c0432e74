/* Two connected RC QPs of one process, made with nothing but the system's libibverbs. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

/* Ends the program unless `condition` holds. */
#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
void check(bool holds, const char* condition, const char* file, int line);

enum { HALF = 64 * 1024 };

struct loop {
  struct ibv_context* context;
  struct ibv_pd* pd;
  /* Two halves, the first of which is written to the second. */
  struct ibv_mr* mr;
  struct ibv_comp_channel* channel;
  struct ibv_cq* cq;
  struct ibv_qp* qps[2]; /* NOLINT(modernize-*): this is C. */
};

struct ibv_context* open_first_device(void); /* NOLINT(modernize-*) */

struct loop make_loop(struct ibv_context* context);
/* Leaves the context open. */
void destroy_loop(struct loop* loop);

void connect_qps(struct loop* loop);
void destroy_qps(struct loop* loop);

/* Writes the first half to `target`. */
void post_write(const struct loop* loop, const struct ibv_mr* target, size_t offset);
enum ibv_wc_status await_completion(const struct loop* loop);

/* Fills the first half, writes it to the second, and compares them. */
void write_and_compare(const struct loop* loop, unsigned seed);
