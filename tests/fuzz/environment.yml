# What scripts/fuzz needs on top of ../../environment.yml.
name: reprise-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22
  - compiler-rt=22
