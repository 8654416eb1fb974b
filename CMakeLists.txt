cmake_minimum_required(VERSION 3.28)
project(reprise VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(REPRISE_SANITIZER "" CACHE STRING "What to pass to -fsanitize=, if anything")
set(CMAKE_CXX_FLAGS_RELEASE -O2)  # Without -DNDEBUG: asserts stay on.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Most of a small source's compile time goes to templates that its neighbours instantiate too, so each layer is
# compiled as one unit. The preset `dev` turns this off, for quick rebuilds after a small change.
option(CMAKE_UNITY_BUILD "Compile the sources of a layer together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0 CACHE STRING "How many sources are compiled together; 0 for a whole layer")
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

set(REPRISE_TEST_PREFIX "" CACHE PATH "Where GoogleTest is installed; the unit tests are built if it is set")

# A fused multiply-add rounds differently, so the compiler must never make one of its own.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror)
add_link_options(LINKER:--as-needed)

if(REPRISE_SANITIZER)
  # GCC gives false warnings under a sanitizer.
  set(sanitizer_flags -O1 -fsanitize=${REPRISE_SANITIZER} -fno-sanitize-recover=all -g1 -w)
  add_compile_options(${sanitizer_flags})
  add_link_options(-fsanitize=${REPRISE_SANITIZER})
endif()

include(cmake/Dependencies.cmake)
include(cmake/Llama.cmake)
include(cmake/Precompiled.cmake)
include(cmake/Embed.cmake)
include(cmake/Layers.cmake)

# Lowest first. A layer may include only itself and those before it.
reprise_layers(base kernels kv executor model hub sampling engine cache scheduler chat formats documents app server cli
               extractor)
include(cmake/Install.cmake)

add_subdirectory(bench/replay)

add_subdirectory(bench/programs)

if(REPRISE_TEST_PREFIX)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
