# The servers and runtimes that the tests need, read by scripts/provision.py.
# Each line is `- PACKAGE  # GROUP: PROGRAM`, and the package is installed when its program is missing.
# `make test` installs the core group. `make runtimes` and CI install the runtimes group as well.
name: orvanta-tests
channels: [conda-forge, nodefaults]
dependencies:
  - postgresql>=15  # core: postgres
  - redis-server>=7  # core: redis-server
  - bun>=1.2  # core: bun
  - docker-compose>=2  # core: docker-compose
