#include "app/testpmd/base/verbs.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "roce/base/error.h"

namespace uroce::testpmd {
namespace {

constexpr uint8_t kRnrRetryForEver = 7;
constexpr uint8_t kRnrTimer80us = 6;

uint8_t* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) refuse(ENOMEM, "cannot allocate ", size, " bytes: ", strerror(errno));
  return static_cast<uint8_t*>(pages);
}

ibv_mtu mtu_code(uint32_t bytes) {
  for (const ibv_mtu mtu : {IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096}) {
    if (mtu_bytes(mtu) == bytes) return mtu;
  }
  refuse(EINVAL, bytes, " is not a path MTU");
}

}  // namespace

void fail_to(std::string_view action) {
  const int error = errno;
  refuse(error, "cannot ", action, ": ", uroce_last_error());
}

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

Qp create_qp(ibv_pd* pd, ibv_cq* cq, ibv_qp_type type, ibv_qp_cap capacity, uint32_t number) {
  ibv_qp_init_attr_ex init{.send_cq = cq,
                           .recv_cq = cq,
                           .cap = capacity,
                           .qp_type = type,
                           .comp_mask = IBV_QP_INIT_ATTR_PD,
                           .pd = pd};
  Qp qp(must(number == 0 ? uroce_create_qp_ex(pd->context, &init)
                         : uroce_create_qp_numbered(pd->context, &init, number),
             "create a QP"));
  ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
  if (type == IBV_QPT_RC) attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  attr.port_num = 1;
  must(uroce_modify_qp(qp.get(), &attr,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
       "initialise a QP");
  return qp;
}

void connect_qp(ibv_qp* qp, const Connection& connection) {
  ibv_qp_attr attr{.qp_state = IBV_QPS_RTR,
                   .path_mtu = mtu_code(connection.path_mtu),
                   .rq_psn = connection.receive_psn,
                   .sq_psn = connection.send_psn,
                   .dest_qp_num = connection.remote_qp,
                   .ah_attr = connection.path,
                   .max_rd_atomic = connection.reads_in_flight,
                   .max_dest_rd_atomic = connection.reads_in_flight,
                   .min_rnr_timer = kRnrTimer80us,
                   .timeout = connection.timeout,
                   .retry_cnt = connection.retry,
                   .rnr_retry = kRnrRetryForEver};
  int to_receive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  int to_send = IBV_QP_STATE | IBV_QP_SQ_PSN;
  if (qp->qp_type == IBV_QPT_RC) {
    to_receive |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    to_send |= IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
  }
  must(uroce_modify_qp(qp, &attr, to_receive), "connect a QP");
  attr.qp_state = IBV_QPS_RTS;
  must(uroce_modify_qp(qp, &attr, to_send), "connect a QP");
}

}  // namespace uroce::testpmd
