# The remotes that the tests of --cache-remote start. HAProxy is Debian's.
name: reprise-services
channels:
  - conda-forge
  - nodefaults
dependencies:
  - valkey-server>=8,<10
  - seaweedfs>=4.18,<5
