examples = ['collector.c', 'forwarder.cpp', 'graph.c', 'pingpong.c', 'stream_receiver.c']

install_data(examples, 'Makefile', 'drive_testpmd.py', 'exporter.h', 'records.h', 'stream.h',
  install_dir: get_option('datadir') / 'uroce/examples',
  install_tag: 'devel',
)

# The tests build them from the installed sources. These are for the linter, and for trying out.
foreach source : examples
  executable(source.split('.')[0], source,
    c_args: '-D_GNU_SOURCE',
    dependencies: [uroce, dpdk],
    build_by_default: false,
  )
endforeach
