# What the tests need on top of ../environment.yml.
name: reprise-test
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gtest>=1.15,<2
  - gmock>=1.15,<2
  - python>=3.12,<3.14
  - pytest>=8,<10
  - numpy>=2,<3
  - gguf>=0.17,<1
  - requests>=2.32,<3
  - openai>=1.60
  - jinja2>=3.1.6,<4
