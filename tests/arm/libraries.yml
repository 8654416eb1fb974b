# The libraries of ../../environment.yml that the kernels and the executor need. They are installed for aarch64.
name: reprise-arm-libraries
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libhwy>=1.3,<2
  - fmt>=11,<13
  - spdlog>=1.15,<2
  - openssl>=3.2,<4
