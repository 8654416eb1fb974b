# Clients from conda-forge, and what installs the others.
name: reprise-clients
channels:
  - conda-forge
  - nodefaults
dependencies:
  - codex=0.106
  - git
  - python=3.12
  - uv
