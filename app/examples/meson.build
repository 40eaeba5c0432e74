install_data('Makefile', 'drive_testpmd.py',
  'forwarder.cpp', 'pingpong.c', 'stream.h', 'stream_receiver.c',
  install_dir: get_option('datadir') / 'uroce/examples',
  install_tag: 'devel',
)

# The tests build them from the installed sources. These are for the linter, and for trying out.
foreach source : ['forwarder.cpp', 'pingpong.c', 'stream_receiver.c']
  executable(source.split('.')[0], source,
    c_args: '-D_GNU_SOURCE',
    dependencies: [uroce, dpdk],
    build_by_default: false,
  )
endforeach
