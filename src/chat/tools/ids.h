#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "chat/tools/syntax.h"

namespace reprise::tools {

/// Whether a template that wants ids of this form takes `id`.
bool has_form(std::string_view id, IdForm form);

std::string indexed_id(std::string_view name, std::string_view index);
std::string random_id(IdForm form);

/// Nine letters and digits that depend on `id` alone, on every machine.
std::string shortened_id(std::string_view id);

}  // namespace reprise::tools
