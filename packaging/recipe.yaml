# The conda package. scripts/package builds it.

context:
  version: 0.1.0

package:
  name: reprise
  version: ${{ version }}

source:
  path: ..
  # .gitignore counts only in a checkout, and the source may have come as an archive.
  filter: [CMakeLists.txt, LICENSE, bench/**, cmake/**, deploy/**, docs/**, packaging/**, src/**, web/**]

build:
  number: 0
  skip: not (linux and (x86_64 or aarch64))
  dynamic_linking:
    rpaths: [lib/reprise, lib]
  script:
    # The flags are those of a checkout, so that the package is the program that was tested.
    - unset CXXFLAGS CPPFLAGS LDFLAGS
    - cmake -S . -B build/package -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_COMPILER=g++ -DCMAKE_PREFIX_PATH="$PREFIX"
    - cmake --build build/package --parallel "$CPU_COUNT"
    - cmake --install build/package --prefix "$PREFIX" --strip
    - packaging/copy-licenses "$PREFIX" "$PREFIX/share/reprise/licenses"

requirements:
  build:
    - gxx >=15,<17
    - sysroot_${{ target_platform }} 2.34.*
    - cmake >=3.28,<5
    - ninja >=1.11,<2
    - jq >=1.7,<2
  # As in ../environment.yml.
  host:
    - llama.cpp ==9222 cpu*
    - libhwy >=1.3,<2
    - cpp-httplib >=0.43,<0.44
    - nlohmann_json >=3.12,<4
    - cli11 >=2.5,<3
    - spdlog >=1.15,<2
    - fmt >=11,<13
    - xxhash >=0.8.2,<0.9
    - libsqlite >=3.45,<4
    - libcurl >=8.10,<9
    - openssl >=3.2,<4
    - zlib >=1.3,<2
    - icu >=75,<80
    - prometheus-cpp >=1.3,<2
    - libxml2-devel >=2.14,<3
    - graphicsmagick >=1.3.46,<1.4
    - lcms2 >=2.16,<3
    - libwebp-base >=1.5,<2
    - libzip >=1.11,<2
    - libedit >=3.1,<4
    - cmark-gfm 0.29.*
    - libhiredis >=1.2,<2
    - aws-c-sdkutils >=1,<2
    - aws-c-common >=1,<2
    - poppler >=25
    - pugixml >=1.14,<2
  # Most of those add themselves.
  run:
    - libstdcxx >=16
    - libgcc >=16
    - _openmp_mutex >=4.5
    - libvulkan-loader >=1.4.341,<2
    - cmark-gfm 0.29.*
    - graphicsmagick >=1.3.46,<1.4
    - pandoc >=3.8,<4
  ignore_run_exports:
    from_package:
      - llama.cpp  # Its libraries come along without it: see cmake/Install.cmake.
      - cpp-httplib
      - nlohmann_json
      - cli11
      - xxhash

tests:
  - script:
      - test "$(reprise --version)" = "reprise ${{ version }}"
      - echo "A first text." | reprise doc add --store store --id first -
      - test "$(reprise doc show --store store first)" = "A first text."
      - printf '{\\rtf1 A second text.}' | reprise doc add --store store --id second -
      - test "$(reprise doc show --store store second)" = "A second text."

about:
  summary: A server and command line for GGUF language models that reads each text once
  license: MIT AND GPL-2.0-or-later  # The second is for reprise-extract alone, which links poppler.
  license_file: LICENSE  # Those of the code that it holds are in share/reprise/licenses.
