// ibv_start_poll and its kin. The CQ's lock is held from the start of a batch to its end.
#include "lib/verbs/cq.h"

namespace uroce::lib {
namespace {

/// Makes the oldest entry the current one. Its slot is free at once, as the program may now post
/// a request that needs it.
int advance(Cq& cq) {
  if (cq.size() == 0) return ENOENT;
  cq.current = cq.peek(0);
  cq.pop(1);
  cq.verbs.wr_id = cq.current.wc.wr_id;
  cq.verbs.status = cq.current.wc.status;
  return 0;
}

int start_poll(ibv_cq_ex* verbs, ibv_poll_cq_attr* attr) {
  if (attr != nullptr && attr->comp_mask != 0) return note_error(EINVAL, "comp_mask must be 0");
  Cq& cq = owner_of<Cq>(verbs);
  if (cq.available() == 0) return ENOENT;
  cq.poll_lock.lock();
  const int result = advance(cq);
  if (result != 0) cq.poll_lock.unlock();
  return result;
}

// Programs also spin on this one, so it too must move the engine.
int next_poll(ibv_cq_ex* verbs) {
  Cq& cq = owner_of<Cq>(verbs);
  return cq.available() == 0 ? ENOENT : advance(cq);
}

const roce::Completion& current_of(ibv_cq_ex* cq) { return owner_of<Cq>(cq).current; }

template <class Result, auto Field>
Result read_field(ibv_cq_ex* cq) {
  return current_of(cq).wc.*Field;
}

uint64_t read_wallclock(ibv_cq_ex* verbs) {
  Cq& cq = owner_of<Cq>(verbs);
  cq.last_wallclock =
      cq.device().wall_clock.convert(cq.device().port(), cq.current.time, cq.last_wallclock);
  return cq.last_wallclock.count();
}

}  // namespace

void offer_extended_polling(ibv_cq_ex& cq) {
  cq.start_poll = start_poll;
  cq.next_poll = next_poll;
  cq.end_poll = [](ibv_cq_ex* ended) { owner_of<Cq>(ended).poll_lock.unlock(); };
  cq.read_opcode = read_field<ibv_wc_opcode, &ibv_wc::opcode>;
  cq.read_vendor_err = read_field<uint32_t, &ibv_wc::vendor_err>;
  cq.read_byte_len = read_field<uint32_t, &ibv_wc::byte_len>;
  cq.read_imm_data = [](ibv_cq_ex* from) { return current_of(from).wc.imm_data; };
  cq.read_qp_num = read_field<uint32_t, &ibv_wc::qp_num>;
  cq.read_src_qp = read_field<uint32_t, &ibv_wc::src_qp>;
  cq.read_wc_flags = read_field<unsigned, &ibv_wc::wc_flags>;
  cq.read_slid = read_field<uint32_t, &ibv_wc::slid>;
  cq.read_sl = read_field<uint8_t, &ibv_wc::sl>;
  cq.read_dlid_path_bits = read_field<uint8_t, &ibv_wc::dlid_path_bits>;
  cq.read_cvlan = [](ibv_cq_ex* from) { return current_of(from).vlan; };
  cq.read_completion_ts = [](ibv_cq_ex* from) -> uint64_t {
    return current_of(from).time.time_since_epoch().count();
  };
  cq.read_completion_wallclock_ns = read_wallclock;
}

}  // namespace uroce::lib
