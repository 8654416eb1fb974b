find_package(GTest CONFIG REQUIRED PATHS ${REPRISE_TEST_PREFIX} NO_DEFAULT_PATH)

# Both environments hold some libraries; the tests must load the product's.
set(CMAKE_SKIP_BUILD_RPATH ON)
add_link_options(LINKER:-rpath,${CMAKE_PREFIX_PATH}/lib:${REPRISE_TEST_PREFIX}/lib)

reprise_precompile(gtest <gmock/gmock.h> <gtest/gtest.h>)
target_compile_options(precompiled_gtest PRIVATE -O1)
target_link_libraries(precompiled_gtest PRIVATE GTest::gmock)

# Each folder tests the layer of its name and becomes the program <layer>_test.
add_custom_target(unit_tests)
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM tests REPLACE "/.*" "" OUTPUT_VARIABLE layers)
list(REMOVE_DUPLICATES layers)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cpp)
  add_executable(${layer}_test EXCLUDE_FROM_ALL ${sources})
  target_compile_options(${layer}_test PRIVATE -O1)
  target_precompile_headers(${layer}_test REUSE_FROM precompiled_gtest)
  target_include_directories(${layer}_test PRIVATE .)
  target_link_libraries(${layer}_test PRIVATE reprise_${layer} imported::ggml GTest::gmock GTest::gtest_main)
  add_dependencies(unit_tests ${layer}_test)
  add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
  set_tests_properties(${layer} PROPERTIES TIMEOUT 600)
endforeach()

add_dependencies(documents_test reprise-extract)

# The executor's tests compare it with the library's own kernels.
target_link_libraries(executor_test PRIVATE imported::llama)

# The engine's tests run the tiny models of the integration tests, and look for them beside their program.
set(models ${PROJECT_BINARY_DIR}/tiny-models)
file(GLOB model_sources ${PROJECT_SOURCE_DIR}/tests/integration/tiny_*.py)
add_custom_command(
  OUTPUT ${models}/llama.gguf
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/integration
          ${REPRISE_TEST_PREFIX}/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/engine/write_models.py ${models}
  DEPENDS engine/write_models.py ${model_sources}
  COMMENT "Writing tiny models")
target_sources(engine_test PRIVATE ${models}/llama.gguf)

# A file system of the test's own cuts the power under the documents.
target_link_libraries(documents_test PRIVATE imported::sqlite)

# The scheduler's simulation runs the disk cache on a simulated disk. The cache's tests make SQLite's calls fail.
target_sources(scheduler_test PRIVATE simulated_disk.cpp simulated_vfs.cpp)
target_link_libraries(scheduler_test PRIVATE imported::sqlite)
target_link_libraries(cache_test PRIVATE imported::sqlite)

# The grammars of calls are checked by the engine that samples with them.
target_link_libraries(chat_test PRIVATE reprise_engine imported::llama)

# The integration tests compare this program's output with Python's jinja2, and look for it beside `reprise`.
add_executable(render_templates EXCLUDE_FROM_ALL ../programs/render_templates.cpp)
target_link_libraries(render_templates PRIVATE reprise_chat)
add_dependencies(unit_tests render_templates replay)

# test_self_check.py and test_check.py preload these, which they look for beside `reprise`.
foreach(change rope custom_ops uploading restoring determinism)
  add_library(changed_${change} MODULE EXCLUDE_FROM_ALL ../programs/changed_llama.cpp)
  string(TOUPPER CHANGE_${change} definition)
  target_compile_definitions(changed_${change} PRIVATE ${definition})
  target_link_libraries(changed_${change} PRIVATE imported::ggml)
  set_target_properties(changed_${change} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} UNITY_BUILD OFF)
  add_dependencies(unit_tests changed_${change})
endforeach()

# test_fit.py preloads this one.
add_library(small_gpu MODULE EXCLUDE_FROM_ALL ../programs/small_gpu.cpp)
target_link_libraries(small_gpu PRIVATE imported::ggml)
set_target_properties(small_gpu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} UNITY_BUILD OFF)
add_dependencies(unit_tests small_gpu)

# scripts/fuzz builds these its own way. Here they are only linted, and kept compiling.
file(GLOB fuzzers CONFIGURE_DEPENDS ../fuzz/*_fuzzer.cpp)
add_library(fuzzers OBJECT EXCLUDE_FROM_ALL ${fuzzers})
target_include_directories(fuzzers PRIVATE .)
target_link_libraries(fuzzers PRIVATE reprise_base imported::ggml)
set_target_properties(fuzzers PROPERTIES UNITY_BUILD OFF)
add_dependencies(unit_tests fuzzers)
