/* Flow records on their way from the forwarder to a collector.
 *
 * The messages are those of stream.h, each an array of records. They travel on a connection of the
 * connection manager, so that either end can restart. After a break, a message may come twice. */
#ifndef RECORDS_H
#define RECORDS_H

#include "stream.h"

enum { COLLECTOR_PORT = 4739 };

struct flow_record {
  /* These five are as on the wire. */
  uint32_t source;
  uint32_t destination;
  uint16_t source_port;
  uint16_t destination_port;
  uint32_t protocol;
  uint64_t packets;
  uint64_t bytes;
};

#endif
