reprise_layer(USES base LIBRARIES hwy::hwy)

# The kernels keep vectors in arrays, which rules out scalable ones. The x86 targets left out here would
# compile to the same code as a neighbour, or serve few machines.
set(unused HWY_SSSE3 HWY_SSE4 HWY_AVX3_ZEN4 HWY_AVX3_SPR HWY_AVX10_2 HWY_ALL_SVE HWY_RVV)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  list(APPEND unused HWY_NEON)  # It adds only AES to the baseline.
endif()
list(JOIN unused "|" unused)
target_compile_definitions(reprise_kernels PRIVATE "HWY_DISABLED_TARGETS=(${unused})")

# Highway includes each source again for every instruction set.
set_target_properties(reprise_kernels PROPERTIES UNITY_BUILD OFF)

# The kernels start no threads and take no locks, so ThreadSanitizer's build leaves them as they are. Without a
# precompiled header their command is then the same as in the release build, and ccache has the result.
set_target_properties(reprise_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
if(REPRISE_SANITIZER STREQUAL thread)
  get_target_property(options reprise_kernels COMPILE_OPTIONS)
  list(REMOVE_ITEM options ${sanitizer_flags})
  set_target_properties(reprise_kernels PROPERTIES COMPILE_OPTIONS "${options}")
endif()
