#pragma once

namespace reprise::model {

/// While one lives, a file that llama.cpp maps on this thread is read only where it is touched.
///
/// llama.cpp otherwise reads the whole file, and has no parameter against that. The exact engine has no use
/// for those pages once its weights are in a packed file, and they would push that file out of the page
/// cache.
class LazyMappings {
public:
    LazyMappings();
    LazyMappings(const LazyMappings&) = delete;
    LazyMappings& operator=(const LazyMappings&) = delete;
    ~LazyMappings();
};

}  // namespace reprise::model
