# A project of its own, for scripts/test-arm: the layers up to the executor, which need few libraries.
#   LIBRARIES  an environment for aarch64, made from libraries.yml
#   DEBIAN     Debian's packages of ggml and GoogleTest for arm64, unpacked
cmake_minimum_required(VERSION 3.28)
project(reprise_arm LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

# As in the main project. After the compiler's own folders, Debian's headers cannot hide its C library's.
add_compile_options(-O2 -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror
                    -idirafter${DEBIAN}/usr/include)
include_directories(${root}/src ${root}/tests/unit)
include_directories(SYSTEM ${LIBRARIES}/include)

# Debian's libraries are named in full, as their folder also holds a C library. Only these are put on the search path.
set(debian ${DEBIAN}/usr/lib/aarch64-linux-gnu)
file(GLOB ggml_files ${debian}/libggml*.so*)
file(COPY ${ggml_files} DESTINATION ggml)
set(CMAKE_SKIP_BUILD_RPATH ON)
link_directories(${LIBRARIES}/lib ${PROJECT_BINARY_DIR}/ggml)
set(search_path ${LIBRARIES}/lib:${PROJECT_BINARY_DIR}/ggml)
add_link_options(LINKER:--disable-new-dtags,-rpath,${search_path},-rpath-link,${search_path})

function(import name)
  add_library(${name} INTERFACE IMPORTED)
  target_link_libraries(${name} INTERFACE ${ARGN})
endfunction()
import(hwy::hwy hwy)
import(imported::ggml ggml ggml-base)

file(GLOB base CONFIGURE_DEPENDS ${root}/src/base/*.cpp ${root}/src/base/os/*.cpp)
list(FILTER base EXCLUDE REGEX "/(http_client|sqlite)\\.cpp$")
add_library(reprise_base STATIC ${base})
target_compile_definitions(reprise_base PRIVATE SPDLOG_COMPILED_LIB SPDLOG_FMT_EXTERNAL)
target_link_libraries(reprise_base PUBLIC crypto fmt spdlog)

# Stands in for the one of cmake/Layers.cmake, so that each layer keeps its own settings.
function(reprise_layer)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "USES;LIBRARIES")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME layer)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM arg_USES PREPEND reprise_)
  add_library(reprise_${layer} STATIC ${sources})
  target_link_libraries(reprise_${layer} PUBLIC ${arg_USES} ${arg_LIBRARIES})
endfunction()

foreach(layer kernels kv executor)
  add_subdirectory(${root}/src/${layer} ${layer})
endforeach()
# What the executor uses of llama.cpp's ggml, and the header of Debian's newer one lacks.
file(CONFIGURE OUTPUT older_ggml.h CONTENT [[
#define GGML_OP_ADD1 GGML_OP_ADD
extern "C" void ggml_rope_yarn_corr_dims(int dimensions, int context, float base, float fast, float slow, float* range);
]])
target_compile_options(reprise_executor PRIVATE -include${PROJECT_BINARY_DIR}/older_ggml.h)

foreach(layer kernels executor)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${root}/tests/unit/${layer}/*.cpp)
  add_executable(${layer}_test ${sources})
  target_compile_options(${layer}_test PRIVATE -O1)
  target_link_libraries(${layer}_test PRIVATE reprise_${layer} imported::ggml ${debian}/libgmock.a
                                              ${debian}/libgtest_main.a ${debian}/libgtest.a)
endforeach()
