/* What programs do to registered memory, and about faults in it. The argument names one case. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loop.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum { RIGHTS = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
enum { WRITABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

static char* map_at(void* address, size_t size, int flags) {
  char* memory = mmap(address, size, RIGHTS, ANONYMOUS | flags, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

/* A region of `halves` times HALF bytes. */
static struct ibv_mr* new_region(const struct loop* loop, size_t halves) {
  struct ibv_mr* mr = ibv_reg_mr(loop->pd, map_at(NULL, halves * HALF, 0), halves * HALF, WRITABLE);
  CHECK(mr != NULL);
  return mr;
}

static char* half_of(const struct ibv_mr* mr, size_t half) { return (char*)mr->addr + half * HALF; }

/* Writes ones, on a new connection. */
static bool can_write(struct loop* loop, const struct ibv_mr* target, size_t half) {
  destroy_qps(loop);
  connect_qps(loop);
  memset(loop->mr->addr, 1, HALF);
  post_write(loop, target, half * HALF);
  const enum ibv_wc_status status = await_completion(loop);
  CHECK(status == IBV_WC_SUCCESS || status == IBV_WC_REM_ACCESS_ERR);
  return status == IBV_WC_SUCCESS;
}

static void check_out_of_reach(struct loop* loop, const struct ibv_mr* target, size_t half) {
  CHECK(!can_write(loop, target, half));
  CHECK(memchr(half_of(target, half), 1, HALF) == NULL);
}

/* Mappings. */

static void unmap_and_map_again(struct loop* loop) {
  const struct ibv_mr* mr = new_region(loop, 3);
  CHECK(munmap(half_of(mr, 1), HALF) == 0);
  map_at(half_of(mr, 1), HALF, MAP_FIXED_NOREPLACE);
  check_out_of_reach(loop, mr, 1);
  CHECK(can_write(loop, mr, 0));
  CHECK(can_write(loop, mr, 2));
  CHECK(can_write(loop, ibv_reg_mr(loop->pd, mr->addr, mr->length, WRITABLE), 1));
}

static void map_over(struct loop* loop) {
  const struct ibv_mr* mr = new_region(loop, 2);
  map_at(mr->addr, HALF, MAP_FIXED);
  check_out_of_reach(loop, mr, 0);
  CHECK(mmap64(half_of(mr, 1), HALF, RIGHTS, ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
  check_out_of_reach(loop, mr, 1);
}

static void remap(struct loop* loop) {
  const struct ibv_mr* from = new_region(loop, 3);
  const struct ibv_mr* to = new_region(loop, 1);
  CHECK(mremap(from->addr, 3 * HALF, 2 * HALF, MREMAP_MAYMOVE) == from->addr);
  CHECK(mremap(from->addr, 2 * HALF, 3 * HALF, MREMAP_MAYMOVE) == from->addr);
  check_out_of_reach(loop, from, 2);
  CHECK(mremap(from->addr, HALF, HALF, MREMAP_MAYMOVE | MREMAP_FIXED, to->addr) == to->addr);
  check_out_of_reach(loop, to, 0);
  CHECK(can_write(loop, from, 1));
  /* The third half is in the way, so the second moves. */
  CHECK(mremap(half_of(from, 1), HALF, 64 * HALF, MREMAP_MAYMOVE) != half_of(from, 1));
  CHECK(!can_write(loop, from, 1));
}

static void fail_to_unmap(struct loop* loop) {
  const struct ibv_mr* mr = new_region(loop, 2);
  CHECK(munmap(half_of(mr, 0) + 1, HALF) == -1);
  CHECK(errno == EINVAL);
  CHECK(mmap(mr->addr, HALF, RIGHTS, MAP_SHARED | MAP_FIXED, -1, 0) == MAP_FAILED);
  CHECK(errno == EBADF);
  CHECK(mmap(mr->addr, HALF, RIGHTS, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED);
  CHECK(mremap(mr->addr, HALF, 2 * HALF, 0) == MAP_FAILED);
  CHECK(errno == ENOMEM);
  CHECK(can_write(loop, mr, 0));
}

/* As free() does. Patchers must find this function too, and not ours. */
static void unmap_within_libc(struct loop* loop) {
  int (*libc_munmap)(void*, size_t) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "munmap");
  CHECK(dlsym(RTLD_DEFAULT, "munmap") == libc_munmap);
  const struct ibv_mr* mr = new_region(loop, 1);
  CHECK(libc_munmap(mr->addr, HALF) == 0);
  CHECK(map_at(mr->addr, HALF, 0) == mr->addr);
  check_out_of_reach(loop, mr, 0);
}

static void* replace_soon(void* half) {
  usleep(100);
  map_at(half, HALF, MAP_FIXED);
  return NULL;
}

static void replace_during_writes(struct loop* loop) {
  for (int round = 0; round < 100; ++round) {
    struct ibv_mr* mr = new_region(loop, 1);
    pthread_t thread;
    CHECK(can_write(loop, mr, 0));
    CHECK(pthread_create(&thread, NULL, replace_soon, mr->addr) == 0);
    do post_write(loop, mr, 0);
    while (await_completion(loop) == IBV_WC_SUCCESS);
    CHECK(pthread_join(thread, NULL) == 0);
    CHECK(memchr(mr->addr, 1, HALF) == NULL);
    CHECK(munmap(mr->addr, HALF) == 0);
    CHECK(ibv_dereg_mr(mr) == 0);
  }
}

/* Handlers. */

static sigjmp_buf resume;
static struct {
  int count;
  void* address;
  sigset_t blocked;
  stack_t stack;
} seen;

static void note_fault(int signal) {
  (void)signal;
  ++seen.count;
  pthread_sigmask(SIG_BLOCK, NULL, &seen.blocked);
  sigaltstack(NULL, &seen.stack); /* NOLINT(bugprone-signal-handler): a bare system call */
  siglongjmp(resume, 1);
}

static void note_address(int signal, siginfo_t* info, void* context) {
  (void)context;
  seen.address = info->si_addr;
  note_fault(signal);
}

static struct ibv_mr* protected_region(const struct loop* loop) {
  struct ibv_mr* mr = new_region(loop, 1);
  CHECK(mprotect(mr->addr, HALF, PROT_NONE) == 0);
  return mr;
}

/* The device's fault fails a request, and the program's own reaches its handler. */
static void check_each_gets_its_fault(struct loop* loop, const struct ibv_mr* mr) {
  seen.count = 0;
  CHECK(!can_write(loop, mr, 0));
  CHECK(seen.count == 0);
  if (sigsetjmp(resume, 1) == 0) *(volatile char*)mr->addr = 1;
  CHECK(seen.count == 1);
}

static struct sigaction action_of(int signal) {
  struct sigaction action;
  CHECK(sigaction(signal, NULL, &action) == 0);
  return action;
}

static void handle_by_sigaction(struct loop* loop) {
  const struct ibv_mr* mr = protected_region(loop);
  const stack_t stack = {.ss_sp = map_at(NULL, HALF, 0), .ss_size = HALF};
  CHECK(sigaltstack(&stack, NULL) == 0);
  struct sigaction action = {.sa_sigaction = note_address, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  struct sigaction old;
  sigaddset(&action.sa_mask, SIGUSR1);
  CHECK(sigaction(SIGSEGV, &action, &old) == 0);
  CHECK(old.sa_handler == SIG_DFL);
  check_each_gets_its_fault(loop, mr);
  CHECK(seen.address == mr->addr);
  CHECK(seen.stack.ss_flags == SS_ONSTACK);
  CHECK(sigismember(&seen.blocked, SIGUSR1) == 1);
  CHECK(sigismember(&seen.blocked, SIGSEGV) == 1);

  action = (struct sigaction){.sa_handler = note_fault, .sa_flags = SA_RESETHAND | SA_NODEFER};
  CHECK(sigaction(SIGSEGV, &action, &old) == 0);
  CHECK(old.sa_sigaction == note_address);
  CHECK((action_of(SIGSEGV).sa_flags & (SA_SIGINFO | SA_RESETHAND)) == SA_RESETHAND);
  check_each_gets_its_fault(loop, mr);
  CHECK(seen.stack.ss_flags == 0);
  CHECK(sigismember(&seen.blocked, SIGSEGV) == 0);
  CHECK(action_of(SIGSEGV).sa_handler == SIG_DFL);
  CHECK(!can_write(loop, mr, 0));
}

static void open_up_page(int signal, siginfo_t* info, void* context) {
  (void)signal, (void)context;
  ++seen.count;
  mprotect(info->si_addr, 1, RIGHTS); /* NOLINT(bugprone-signal-handler): a bare system call */
}

/* As Go and Java do: on a stack of its own, with every signal blocked, and it returns. */
static void handle_as_a_runtime(struct loop* loop) {
  const struct ibv_mr* mr = protected_region(loop);
  const stack_t stack = {.ss_sp = map_at(NULL, HALF, 0), .ss_size = HALF};
  CHECK(sigaltstack(&stack, NULL) == 0);
  struct sigaction action = {.sa_sigaction = open_up_page,
                             .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
  sigfillset(&action.sa_mask);
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
  for (int round = 0; round < 3; ++round) {
    CHECK(mprotect(mr->addr, HALF, PROT_NONE) == 0);
    check_each_gets_its_fault(loop, mr);
    CHECK(*(char*)mr->addr == 1);
  }
  sigset_t blocked;
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0);
  CHECK(sigismember(&blocked, SIGTERM) == 0);
}

static void handle_by_signal(struct loop* loop) {
  const struct ibv_mr* mr = protected_region(loop);
  const char* names[] = {"signal", "bsd_signal",  "ssignal",
                         "sigset", "sysv_signal", "__sysv_signal"};
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
    sighandler_t (*install)(int, sighandler_t) = dlsym(RTLD_DEFAULT, names[i]);
    CHECK(install(SIGSEGV, note_fault) == SIG_DFL);
    check_each_gets_its_fault(loop, mr);
    CHECK(install(SIGSEGV, SIG_DFL) == (strstr(names[i], "sysv") != NULL ? SIG_DFL : note_fault));
    CHECK(!can_write(loop, mr, 0));
  }
  CHECK(sigignore(SIGSEGV) == 0);
  CHECK(raise(SIGSEGV) == 0);
  CHECK(!can_write(loop, mr, 0));
}

static void handle_a_truncated_file(struct loop* loop) {
  const int file = memfd_create("region", 0);
  CHECK(ftruncate(file, HALF) == 0);
  void* memory = mmap(NULL, HALF, RIGHTS, MAP_SHARED, file, 0);
  const struct ibv_mr* mr = ibv_reg_mr(loop->pd, memory, HALF, WRITABLE);
  CHECK(ftruncate(file, 0) == 0);
  CHECK(signal(SIGBUS, note_fault) == SIG_DFL);
  check_each_gets_its_fault(loop, mr);
}

/* As Python's subprocess does, in memory that it shares with its parent. */
static void reset_handlers_after_vfork(struct loop* loop) {
  const struct ibv_mr* mr = protected_region(loop);
  signal(SIGSEGV, note_fault);
  const pid_t child = vfork(); /* NOLINT(*-unsafe-functions): that is the case */
  if (child == 0) _exit(signal(SIGSEGV, SIG_DFL) != note_fault);
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  check_each_gets_its_fault(loop, mr);
}

/* As a server does that takes its signals through a signalfd. */
static void block_every_signal(struct loop* loop) {
  const struct ibv_mr* mr = protected_region(loop);
  sigset_t mask;
  sigfillset(&mask);
  CHECK(pthread_sigmask(SIG_BLOCK, &mask, NULL) == 0);
  CHECK(!can_write(loop, mr, 0));
  sigset_t found;
  CHECK(sigprocmask(SIG_SETMASK, &mask, &found) == 0);
  CHECK(sigismember(&found, SIGSEGV) == 0);
  CHECK(sigismember(&found, SIGTERM) == 1);
  CHECK(!can_write(loop, mr, 0));
}

static void* overflow_the_stack(void* unused) {
  const stack_t stack = {.ss_sp = map_at(NULL, HALF, 0), .ss_size = HALF};
  CHECK(sigaltstack(&stack, NULL) == 0);
  if (sigsetjmp(resume, 1) != 0) return unused;
  for (;;) *(volatile char*)alloca(1024) = 1;
}

static void handle_a_stack_overflow(struct loop* loop) {
  (void)loop;
  const struct sigaction action = {.sa_handler = note_fault, .sa_flags = SA_ONSTACK};
  pthread_t thread;
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
  CHECK(pthread_create(&thread, NULL, overflow_the_stack, NULL) == 0);
  CHECK(pthread_join(thread, NULL) == 0);
  CHECK(seen.count == 1);
}

/* Order. */

static void ask_about_order(struct loop* loop) {
#if defined(__x86_64__)
  const int in_order = 1;
#else
  const int in_order = 0;
#endif
  const uint32_t return_capabilities = 1;
  CHECK(ibv_query_qp_data_in_order(loop->qps[0], IBV_WR_RDMA_WRITE, 0) == in_order);
  CHECK(ibv_query_qp_data_in_order(loop->qps[0], IBV_WR_RDMA_READ, 0) == in_order);
  CHECK(ibv_query_qp_data_in_order(loop->qps[0], IBV_WR_SEND, return_capabilities) == 3 * in_order);
  CHECK(ibv_query_qp_data_in_order(loop->qps[0], IBV_WR_LOCAL_INV, 0) == 0);
  CHECK(ibv_query_qp_data_in_order(loop->qps[0], IBV_WR_SEND, 1 << 9) == 0);
}

static const struct {
  const char* name;
  void (*run)(struct loop*);
} cases[] = {
    {"unmap-and-map-again", unmap_and_map_again},
    {"map-over", map_over},
    {"remap", remap},
    {"fail-to-unmap", fail_to_unmap},
    {"unmap-within-libc", unmap_within_libc},
    {"replace-during-writes", replace_during_writes},
    {"handle-by-sigaction", handle_by_sigaction},
    {"handle-as-a-runtime", handle_as_a_runtime},
    {"handle-by-signal", handle_by_signal},
    {"handle-a-truncated-file", handle_a_truncated_file},
    {"reset-handlers-after-vfork", reset_handlers_after_vfork},
    {"block-every-signal", block_every_signal},
    {"handle-a-stack-overflow", handle_a_stack_overflow},
    {"ask-about-order", ask_about_order},
};

int main(int argc, char** argv) {
  size_t chosen = 0;
  CHECK(argc == 2);
  while (strcmp(cases[chosen].name, argv[1]) != 0) CHECK(++chosen < sizeof cases / sizeof *cases);
  struct loop loop = make_loop(open_first_device());
  cases[chosen].run(&loop);
  return ibv_close_device(loop.context);
}
