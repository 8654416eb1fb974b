# What installs the clients, and what they need.
name: reprise-clients
channels:
  - conda-forge
  - nodefaults
dependencies:
  - git
  - python=3.12
  - uv
