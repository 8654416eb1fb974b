# What it takes to build and run Reprise. Test tools are in tests/, lint tools in .ci/.
name: reprise
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*  # Any other build gets a self-check for each model.
  - gxx>=15,<17
  - cmake>=3.28,<5
  - ninja>=1.11,<2
  - ccache>=4.8,<5
  - libhwy>=1.3,<2
  - cpp-httplib>=0.43,<0.44
  - nlohmann_json>=3.12,<4
  - cli11>=2.5,<3
  - fmt>=11,<13
  - spdlog>=1.15,<2
  - xxhash>=0.8.2,<0.9
  - libsqlite>=3.45,<4
  - libcurl>=8.10,<9
  - openssl>=3.2,<4
  - zlib>=1.3,<2
  - graphicsmagick>=1.3.46,<1.4
  - lcms2>=2.16,<3
  - libwebp-base>=1.5,<2
  - icu>=75,<80
  - prometheus-cpp>=1.3,<2
  - libxml2-devel>=2.14,<3
  - libzip>=1.11,<2
  - libedit>=3.1,<4
  - cmark-gfm=0.29.*
  - libhiredis>=1.2,<2
  - aws-c-sdkutils>=1,<2
  - poppler>=25
  - pandoc>=3.8,<4
  - pugixml>=1.14,<2
