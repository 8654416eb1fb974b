# The linters. Distributions' clang-tidy is too old for C++23.
name: reprise-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools>=22,<23
  - clang-22  # Its built-in headers, without which clang-tidy parses nothing.
  - ruff>=0.14,<0.17
  - mypy>=1.18,<2
  - shellcheck>=0.10,<0.12
  - actionlint>=1.7,<2
  - biome>=2.4,<2.5
  - typescript>=5.9,<6
  - nodejs>=22
  - python>=3.12,<3.14
