#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "chat/jinja/syntax/ast.h"
#include "chat/jinja/value.h"

namespace reprise::jinja {

/// The variables of one render. A name is read from the innermost scope that has it, and set in the current.
class Scopes {
public:
    struct Scope {
        /// Null stands for the top level.
        std::shared_ptr<Scope> parent;
        std::vector<std::pair<Symbol, Value>> variables;
        bool is_kept = false;
    };
    using Handle = std::shared_ptr<Scope>;

    /// While it exists, a new scope inside `parent` is the current one.
    class Inner {
    public:
        Inner(Scopes& scopes, Handle parent);
        explicit Inner(Scopes& scopes) : Inner(scopes, scopes.current_) {}
        ~Inner() { scopes_.current_ = std::move(previous_); }
        Inner(const Inner&) = delete;
        Inner& operator=(const Inner&) = delete;

        /// Forgets what was set in it.
        void clear() { scopes_.current_->variables.clear(); }

    private:
        Scopes& scopes_;
        Handle previous_;
    };

    /// `top_level` has a value for each symbol.
    explicit Scopes(List top_level) : top_level_(std::move(top_level)) {}
    ~Scopes();
    Scopes(const Scopes&) = delete;
    Scopes& operator=(const Scopes&) = delete;

    [[nodiscard]] const Value& get(Symbol symbol) const;
    void set(Symbol symbol, Value value);

    [[nodiscard]] const Handle& current() const { return current_; }
    /// The current scope, for a macro to hold. That can make a cycle, so it is emptied when the render ends.
    const Handle& keep_current();

private:
    List top_level_;
    Handle current_;
    std::vector<Handle> kept_;
};

}  // namespace reprise::jinja
