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
  - dart-sdk>=3.5  # runtimes: dart
  - deno>=2.1  # runtimes: deno
  - dotnet-sdk>=8  # runtimes: dotnet
  - go-nocgo>=1.22  # runtimes: go
  - groovy  # runtimes: groovy
  - kotlin>=2  # runtimes: kotlinc
  - maven>=3.8  # runtimes: mvn
  - mongodb>=6  # runtimes: mongod
  - mysql-server>=8  # runtimes: mysqld
  - nushell>=0.101  # runtimes: nu
  - openjdk>=17  # runtimes: javac
  - php>=8.1  # runtimes: php
  - powershell>=7.5  # runtimes: pwsh
  - r-base>=4.2  # runtimes: Rscript
  - r-jsonlite  # runtimes: Rscript
  - ruby>=3.3  # runtimes: ruby
  - rust>=1.80  # runtimes: cargo
