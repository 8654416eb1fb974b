# What scripts/package needs. The recipe names the rest.
name: reprise-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build>=0.60,<1
  - patchelf>=0.17,<1
