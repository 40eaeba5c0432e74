#include "lib/dropin/race_annotations.h"

#include <atomic>

#include "lib/base/race_checker.h"

namespace uroce::dropin {
namespace {

namespace checker = lib::race_checker;

constexpr char kDeviceToken = 0;

void note_post() { AnnotateHappensBefore("", 0, &kDeviceToken); }

/// Returns `result`.
int note_poll(int result, bool found_completion) {
  if (found_completion) AnnotateHappensAfter("", 0, &kDeviceToken);
  return result;
}

/// Replaces the function in `slot` by `Wrapper`, which gets it as its first argument. All objects
/// of a kind have the same functions, so each wrapper keeps one.
template <class Wrapper, class Result, class... Arguments>
void wrap(Result (*&slot)(Arguments...), Wrapper /*wrapper*/) {
  static constinit std::atomic<Result (*)(Arguments...)> original = nullptr;
  constexpr auto kWrapped =
      +[](Arguments... arguments) -> Result { return Wrapper()(original.load(), arguments...); };
  if (slot == kWrapped) return;
  original = slot;
  slot = kWrapped;
}

/// Threads take turns at a queue under a lock that it cannot see.
constexpr auto kPost = [](auto post, auto... arguments) {
  note_post();
  const checker::Paused paused;
  return post(arguments...);
};

void annotate_polls(ibv_cq_ex& cq) {
  constexpr auto kPollOne = [](auto poll, auto... arguments) {
    const int error = poll(arguments...);
    return note_poll(error, error == 0);
  };
  wrap(cq.start_poll, kPollOne);
  wrap(cq.next_poll, kPollOne);
}

}  // namespace

AnnotatedCommand::AnnotatedCommand() {
  if (checker::is_present()) note_post();
  checker::pause();
}

AnnotatedCommand::~AnnotatedCommand() {
  checker::resume();
  note_poll(0, checker::is_present());
}

void annotate_for_race_checker(ibv_context* context) {
  if (!checker::is_present()) return;
  wrap(context->ops.post_send, kPost);
  wrap(context->ops.post_recv, kPost);
  wrap(context->ops.post_srq_recv, kPost);
  wrap(context->ops.poll_cq, [](auto poll, auto... arguments) {
    const int count = poll(arguments...);
    return note_poll(count, count > 0);
  });
  wrap(verbs_get_ctx(context)->create_cq_ex, [](auto create, auto... arguments) {
    ibv_cq_ex* cq = create(arguments...);
    if (cq != nullptr) annotate_polls(*cq);
    return cq;
  });
}

ibv_qp_ex* annotate_for_race_checker(ibv_qp_ex* qp) {
  if (!checker::is_present() || qp == nullptr) return qp;
  constexpr auto kCopy = [](auto set, auto... arguments) {
    const checker::Paused paused;
    set(arguments...);
  };
  wrap(qp->wr_set_sge_list, kCopy);
  wrap(qp->wr_set_inline_data, kCopy);
  wrap(qp->wr_set_inline_data_list, kCopy);
  wrap(qp->wr_complete, kPost);
  return qp;
}

}  // namespace uroce::dropin
