# A project of its own, for scripts/fuzz: it needs Clang, and only the sources that each target reaches.
cmake_minimum_required(VERSION 3.28)
project(reprise_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_SKIP_BUILD_RPATH ON)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

set(REPRISE_OPTIMIZATION -O1 CACHE STRING "The optimisation level")
add_compile_options(${REPRISE_OPTIMIZATION} -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined
                    -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined -L${CMAKE_PREFIX_PATH}/lib LINKER:-rpath,${CMAKE_PREFIX_PATH}/lib)
include_directories(${root}/src ${root}/tests/unit)
include_directories(SYSTEM ${CMAKE_PREFIX_PATH}/include)

# sources(NAME PATTERN...): a library of the files under src/ that match.
function(sources name)
  list(TRANSFORM ARGN PREPEND ${root}/src/)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${files})
  if(name STREQUAL base)
    target_precompile_headers(base PRIVATE <algorithm> <fmt/format.h> <functional> <map> <memory> <ranges> <set> <vector>)
  else()
    target_precompile_headers(${name} REUSE_FROM base)
  endif()
endfunction()

# fuzzer(NAME LIBRARY...): the program NAME_fuzzer, of NAME_fuzzer.cpp.
function(fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE base crypto fmt ${ARGN})
endfunction()

sources(base base/error.cpp base/key.cpp base/log.cpp base/printable.cpp base/utf8.cpp base/os/*.cpp)
set_source_files_properties(${root}/src/base/log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL)
sources(jinja chat/jinja/*.cpp chat/jinja/*/*.cpp)
sources(schema chat/json_schema/*.cpp sampling/gbnf.cpp)
sources(calls chat/tools/*.cpp)
sources(record cache/disk/record.cpp cache/disk/checksum*.cpp)
sources(slot_file app/slot_file_format.cpp kv/packed_state.cpp kv/page_layout.cpp kv/page_pool.cpp)
sources(safetensors hub/convert/safetensors.cpp hub/json.cpp hub/download/shared_file.cpp)

fuzzer(jinja jinja icuuc)
fuzzer(schema schema)
fuzzer(calls calls jinja schema icuuc)
target_sources(calls_fuzzer PRIVATE ../unit/chat/tools/families.cpp)
fuzzer(record record)
fuzzer(slot_file slot_file)
fuzzer(safetensors safetensors ggml-base)
