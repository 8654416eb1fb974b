# The programs that scripts/bench runs beside `reprise`.

# The machine's peaks are measured on the kernels' own instruction sets.
add_executable(kernel_bench EXCLUDE_FROM_ALL kernel_bench.cpp peaks.cpp)
target_include_directories(kernel_bench PRIVATE .)
target_compile_definitions(kernel_bench PRIVATE $<TARGET_PROPERTY:reprise_kernels,COMPILE_DEFINITIONS>)
target_link_libraries(kernel_bench PRIVATE reprise_kernels hwy::hwy imported::ggml)

add_executable(perplexity EXCLUDE_FROM_ALL perplexity.cpp)
target_link_libraries(perplexity PRIVATE reprise_engine)

# It is preloaded into the peer too, so it must not bring our ggml along.
add_library(cpu_timer MODULE EXCLUDE_FROM_ALL cpu_timer.cpp)
target_link_libraries(cpu_timer PRIVATE $<COMPILE_ONLY:imported::ggml> ${CMAKE_DL_LIBS})
set_target_properties(cpu_timer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
