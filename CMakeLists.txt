cmake_minimum_required(VERSION 3.28)
project(reprise VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(REPRISE_OPTIMIZATION -O2 CACHE STRING "The optimisation level. Asserts stay on at every one")
set(CMAKE_CXX_FLAGS_RELEASE ${REPRISE_OPTIMIZATION})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Most of a small source's compile time goes to templates that its neighbours instantiate too, so sources are
# compiled together. The preset `lint` turns this off, which also shows that each source stands alone.
option(CMAKE_UNITY_BUILD "Compile the sources of a layer in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 13 CACHE STRING "How many sources are compiled together; 0 for a whole layer")
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)

set(REPRISE_TEST_PREFIX "" CACHE PATH "Where GoogleTest is installed; the unit tests are built if it is set")

# A fused multiply-add rounds differently, so the compiler must never make one of its own.
add_compile_options(-ffp-contract=off)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror)
add_link_options(LINKER:--as-needed)

include(cmake/Dependencies.cmake)
include(cmake/Precompiled.cmake)
include(cmake/Embed.cmake)
include(cmake/Layers.cmake)

# Lowest first. A layer may include only itself and those before it.
reprise_layers(base kernels kv executor model hub sampling engine cache scheduler chat documents app server cli)
include(cmake/Install.cmake)

add_subdirectory(bench/replay)

add_subdirectory(bench/programs)

if(REPRISE_TEST_PREFIX)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
