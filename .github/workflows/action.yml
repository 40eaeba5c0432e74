# Uses this repository's action as another project would.
name: Action
on: [push, pull_request]
permissions:
  contents: read

jobs:
  perftest:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          options: --loss 1% --report
      - run: sudo apt-get install -y perftest
      - run: ib_write_bw -F & sleep 1; ib_write_bw -F localhost
