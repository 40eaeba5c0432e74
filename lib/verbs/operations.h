// The inline verbs of <infiniband/verbs.h> call through the context. Each file here fills in the
// slots of its own verbs; an empty slot makes its verb fail with EOPNOTSUPP.
#pragma once

#include <infiniband/verbs.h>

#include <initializer_list>

namespace uroce::lib {

void offer_device_queries(verbs_context& context);
void offer_port_queries(verbs_context& context);
void offer_domains(verbs_context& context);
void offer_memory(verbs_context& context);
void offer_device_memory(verbs_context& context);
void offer_cqs(verbs_context& context);
void offer_srqs(verbs_context& context);
void offer_qps(verbs_context& context);
void offer_posting(verbs_context& context);

inline void offer_all(verbs_context& context) {
  for (const auto offer : {offer_device_queries, offer_port_queries, offer_domains, offer_memory,
                           offer_device_memory, offer_cqs, offer_srqs, offer_qps, offer_posting}) {
    offer(context);
  }
}

}  // namespace uroce::lib
