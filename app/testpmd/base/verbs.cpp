#include "app/testpmd/base/verbs.h"

#include <fmt/core.h>
#include <sys/mman.h>

namespace uroce::testpmd {
namespace {

constexpr uint8_t kRnrRetryForEver = 7;
constexpr uint8_t kRnrTimer80us = 6;

uint8_t* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) refuse(ENOMEM, "cannot allocate ", size, " bytes: ", strerror(errno));
  return static_cast<uint8_t*>(pages);
}

}  // namespace

void fail_completion(const ibv_wc& completion) {
  refuse(completion.status == IBV_WC_RETRY_EXC_ERR ? ETIMEDOUT : EIO,
         fmt::format("QP {:#x} failed: {}", completion.qp_num,
                     uroce_vendor_err_str(completion.vendor_err)));
}

void fail_data_verb(std::string_view action, int error) {
  refuse(error, "cannot ", action, ": ", strerror(error));
}

Buffer::Buffer(size_t size) : pages_(map_pages(size), Unmapper{size}) {}

void Buffer::register_in(ibv_pd* pd) {
  mr_.reset(must(uroce_reg_mr(pd, pages_.get(), bytes().size(), IBV_ACCESS_LOCAL_WRITE),
                 "register memory"));
}

void Buffer::Unmapper::operator()(uint8_t* pages) const { munmap(pages, size); }

int required_mask(ibv_qp_type type, ibv_qp_state state) {
  constexpr int kPort = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  constexpr int kPeer = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  constexpr int kResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kRequester =
      IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
  const bool connected = type != IBV_QPT_UD;
  const bool reliable = connected && type != IBV_QPT_UC;
  if (state == IBV_QPS_INIT) return kPort | (connected ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
  if (state == IBV_QPS_RTS) return IBV_QP_STATE | IBV_QP_SQ_PSN | (reliable ? kRequester : 0);
  const bool responds = reliable && type != IBV_QPT_XRC_SEND;
  return IBV_QP_STATE | (connected ? kPeer : 0) | (responds ? kResponder : 0);
}

Qp create_qp(ibv_pd* pd, ibv_qp_init_attr_ex init, uint32_t number) {
  init.comp_mask = IBV_QP_INIT_ATTR_PD;
  init.pd = pd;
  Qp qp(must(number == 0 ? uroce_create_qp_ex(pd->context, &init)
                         : uroce_create_qp_numbered(pd->context, &init, number),
             "create a QP"));
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .qkey = kDefaultQkey, .port_num = 1};
  attr.qp_access_flags =
      IBV_ACCESS_REMOTE_WRITE |
      (init.qp_type == IBV_QPT_RC ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0);
  must(uroce_modify_qp(qp.get(), &attr, required_mask(init.qp_type, attr.qp_state)), "set up a QP");
  return qp;
}

void connect_qp(ibv_qp* qp, ibv_qp_attr attr) {
  attr.min_rnr_timer = kRnrTimer80us;
  attr.rnr_retry = kRnrRetryForEver;
  for (const ibv_qp_state state : {IBV_QPS_RTR, IBV_QPS_RTS}) {
    attr.qp_state = state;
    must(uroce_modify_qp(qp, &attr, required_mask(qp->qp_type, state)), "connect a QP");
  }
}

}  // namespace uroce::testpmd
