# What scripts/package needs. The recipe names the rest.
name: reprise-package
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build>=0.60,<1
  - patchelf>=0.17,<1
  - jq>=1.7,<2
  - binutils>=2.40,<3
  - python>=3.12,<3.14
  - python-build>=1.2,<2
  - setuptools>=77
  - auditwheel>=6.6,<6.7  # check_wheel.py calls its functions.
