"""Every group of cases, in the order in which they are run."""

import bad_paths
import busy
import embedded
import instructions
import lossy
import netem
import paths
import processes
import soft_roce
import speed
import stock
import udp

GROUPS = [
    instructions.BY_CALLGRIND,
    speed.ON_MEMIF,
    speed.ON_OTHER_PORTS,
    speed.BY_SIZE,
    speed.BY_QPS,
    embedded.IN_APPLICATION,
    stock.ON_PORT,
    stock.ON_HOST,
    processes.BESIDE_SHARED_MEMORY,
    processes.ON_ONE_CORE,
    processes.THROUGH_DAEMON,
    bad_paths.BEHIND_DAEMON,
    stock.MANY_CONNECTIONS,
    stock.BESIDE_TCP,
    udp.ON_SOCKETS,
    udp.BESIDE_TCP,
    udp.BESIDE_INTERFACE,
    soft_roce.IN_GUEST,
    lossy.SIMULATED,
    paths.QUICK,
    paths.SWEEP,
    lossy.ON_LINKS,
    busy.ON_BUSY_CORES,
    soft_roce.UNDER_LOSS,
    netem.BESIDE_TCP,
]
