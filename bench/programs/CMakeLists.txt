# The programs that scripts/bench runs beside `reprise`.

# The machine's peaks are measured on the kernels' own instruction sets.
add_executable(kernel_bench EXCLUDE_FROM_ALL kernel_bench.cpp peaks.cpp)
target_include_directories(kernel_bench PRIVATE .)
target_compile_definitions(kernel_bench PRIVATE $<TARGET_PROPERTY:reprise_kernels,COMPILE_DEFINITIONS>)
target_link_libraries(kernel_bench PRIVATE reprise_kernels hwy::hwy imported::ggml)

add_executable(perplexity EXCLUDE_FROM_ALL perplexity.cpp)
target_link_libraries(perplexity PRIVATE reprise_engine)
