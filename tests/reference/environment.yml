# What it takes to compare Reprise with transformers. It is large, so the other tests do without it.
name: reprise-reference
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.12,<3.14
  - pytorch-cpu>=2.7,<3
  - transformers>=5,<6
  - tokenizers=0.22.*  # Its tables are those of Unicode 16, as ours are.
  - pillow>=11,<13
  - pytest>=8,<10
  - requests>=2.32,<3
  - openai>=1.60
