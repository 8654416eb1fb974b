#include "chat/jinja/scopes.h"

#include "chat/jinja/budget.h"

namespace reprise::jinja {
namespace {

Value* find_in(Scopes::Scope& scope, Symbol symbol) {
    budget::spend(scope.variables.size() / 16);
    for (auto& [name, value] : scope.variables) {
        if (name == symbol) return &value;
    }
    return nullptr;
}

}  // namespace

Scopes::Inner::Inner(Scopes& scopes, Handle parent)
    : scopes_(scopes),
      previous_(std::exchange(scopes.current_, std::make_shared<Scope>(std::move(parent)))) {}

Scopes::~Scopes() {
    for (const Handle& scope : kept_) scope->variables.clear();
}

const Value& Scopes::get(Symbol symbol) const {
    for (Scope* scope = current_.get(); scope; scope = scope->parent.get()) {
        if (const Value* value = find_in(*scope, symbol)) return *value;
    }
    return top_level_[symbol];
}

void Scopes::set(Symbol symbol, Value value) {
    if (Value* slot = current_ ? find_in(*current_, symbol) : &top_level_[symbol]) {
        *slot = std::move(value);
        return;
    }
    if (current_->is_kept) budget::allocate(sizeof(current_->variables[0]));
    current_->variables.emplace_back(symbol, std::move(value));
}

const Scopes::Handle& Scopes::keep_current() {
    for (Handle scope = current_; scope && !scope->is_kept; scope = scope->parent) {
        budget::allocate(sizeof(Scope) + scope->variables.size() * sizeof(scope->variables[0]));
        scope->is_kept = true;
        kept_.push_back(scope);
    }
    return current_;
}

}  // namespace reprise::jinja
