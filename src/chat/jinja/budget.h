#pragma once

#include <cstddef>
#include <cstdint>

#include "chat/jinja/template.h"

/// Enforces a render's limits. Any code that loops, recurses or allocates under a template's control reports
/// here, and is stopped by an Error. The account is thread-local, so that Text and Value can report too.
/// Outside a render there are no limits.
namespace reprise::jinja::budget {

/// What is left to spend.
struct Account {
    size_t steps = SIZE_MAX;
    size_t depth = SIZE_MAX;
    size_t bytes = SIZE_MAX;
    size_t text_size = SIZE_MAX;
};

inline constinit thread_local Account account;

/// Sets this thread's limits while it exists.
class Limits {
public:
    explicit Limits(const RenderOptions& options);
    ~Limits() { account = {}; }
    Limits(const Limits&) = delete;
    Limits& operator=(const Limits&) = delete;
};

[[noreturn]] void exceed(const char* what);

inline void spend(size_t steps = 1) {
    if (steps > account.steps) exceed("takes too many steps");
    account.steps -= steps;
}

/// For bytes that are searched or compared in bulk.
inline void scan(size_t bytes) {
    spend(1 + bytes / 32);
}

inline void allocate(size_t count, size_t size = 1) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > account.bytes) exceed("needs too much memory");
    account.bytes -= bytes;
}

/// To be called before making a string of this size.
inline void check_text_size(size_t bytes) {
    if (bytes > account.text_size) exceed("makes too long a text");
}

/// Charges one step, and holds one level of recursion depth while it exists.
class Level {
public:
    Level() {
        spend();
        if (account.depth == 0) exceed("nests too deeply");
        --account.depth;
    }
    ~Level() { ++account.depth; }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
};

}  // namespace reprise::jinja::budget
