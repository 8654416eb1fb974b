# The libraries' headers take two thirds of a build if every source reads them anew. So a target reuses one of
# precompiled_standard, precompiled_json and precompiled_gtest. A source still includes what it uses.

set(standard_headers algorithm array chrono condition_variable filesystem fmt/format.h functional map memory mutex
                     optional ranges set span string thread unordered_map variant vector)
list(TRANSFORM standard_headers REPLACE ".+" "<\\0>")

file(CONFIGURE OUTPUT empty.cpp CONTENT "")

# reprise_precompile(NAME [HEADER...]): the standard headers and these.
function(reprise_precompile name)
  add_library(precompiled_${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(precompiled_${name} PRIVATE fmt::fmt)
  target_precompile_headers(precompiled_${name} PRIVATE ${standard_headers} ${ARGN})
endfunction()

reprise_precompile(standard)
reprise_precompile(json <nlohmann/json.hpp>)
target_link_libraries(precompiled_json PRIVATE nlohmann_json::nlohmann_json)

# For ccache.
add_compile_options(-fpch-preprocess)
