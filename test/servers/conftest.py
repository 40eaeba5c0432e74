from dropin.conftest import (  # noqa: F401
    daemon_hosts, daemons, host, namespaces, network, shared_hosts,
)
