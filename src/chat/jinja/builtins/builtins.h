#pragma once

#include <span>
#include <string_view>

#include "chat/jinja/arguments.h"
#include "chat/jinja/template.h"
#include "chat/jinja/value.h"

// The built-in filters, tests, methods and global functions. Each look-up returns null for an unknown name.
namespace reprise::jinja {

Function find_filter(std::string_view name);
Function find_test(std::string_view name);

/// A method that leaves `self` as it is.
Function find_method(const Value& self, std::string_view name);

/// A method that changes a list or dict. Python's sandbox hides these, so they can be called but not seen.
Function find_mutator(const Value& self, std::string_view name);

/// Undefined if there is none.
Value find_global(const Value& name, const RenderOptions& options);

/// Python's `dict(...)`.
Dict make_dict(const Arguments& arguments);

// The tables that these look-ups search. Each is defined in the file of the same name.
std::span<const Builtin> sequence_filters();
std::span<const Builtin> string_filters();
std::span<const Builtin> string_methods();

}  // namespace reprise::jinja
