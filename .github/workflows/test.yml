name: Test
on:
  push: {branches: [main]}
  pull_request:
  workflow_call:
permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}"}
      - name: Install the programs that the tests cannot unpack for themselves
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends nginx prometheus-alertmanager
      - run: make test

  newer-stack:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    # The programs come from Debian, and an unpacked Alertmanager needs its templates mounted.
    container:
      image: python:3.11-bookworm
      options: --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: make test-newer-stack

  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      TTFT_TEST_DATA: ${{ github.workspace }}/../data
      TTFT_TEST_PYTHONS: 3.11 3.12 3.13 3.14 3.15
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - uses: mamba-org/setup-micromamba@v2
      - name: Get the operator's and KEDA's CRDs
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir -p "$TTFT_TEST_DATA/crds" && cd "$TTFT_TEST_DATA/crds"
          gh release download v0.93.0 --repo prometheus-operator/prometheus-operator --pattern stripped-down-crds.yaml
          gh release download v2.17.2 --repo kedacore/keda --pattern 'keda-*-crds.yaml'
      # The image's own tests need root and buildah; the next job builds it with Docker instead.
      - run: make test-deploy PYTEST_ADDOPTS=--ignore=tests/deploy/test_image.py

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: docker build -f deploy/Dockerfile -t ttft-exporter .
      - name: Serve on a read-only root, and stop within 2 s
        run: |
          docker run -d --name ttft --read-only --cap-drop ALL -p 127.0.0.1:10076:10076 ttft-exporter
          curl --fail --retry 10 --retry-all-errors http://127.0.0.1:10076/metrics
          docker stop -t 2 ttft
          test "$(docker wait ttft)" = 0
