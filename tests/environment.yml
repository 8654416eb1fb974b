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
  - pytest-xdist>=3.5,<4
  - numpy>=2,<3
  - gguf>=0.17,<1
  - requests>=2.32,<3
  - pillow>=10
  - playwright-python>=1.57
  - zsh>=5.8,<6
  - fish>=3.6,<5
  - openai>=2.8
  - anthropic>=1,<2
  - ollama-python>=0.6,<1
  - jinja2>=3.1.6,<4
  - jsonschema>=4.21,<5
  # Without these, jsonschema passes any time, duration or URI.
  - rfc3339-validator>=0.1,<1
  - rfc3986-validator>=0.1,<1
  - isoduration>=20.11
