# The cross compiler of scripts/test-arm. Reprise needs GCC 15, and Debian 12 and 13 have older ones.
name: reprise-arm-compiler
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64>=15,<17
  - sysroot_linux-aarch64>=2.39,<3  # Debian's ggml needs this C library.
