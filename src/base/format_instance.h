#pragma once

// The body of std::format takes five seconds to compile, in every source that formats. With this in the
// precompiled headers it is compiled once. It names a part of libstdc++ 16, so the build first tries it.

#include <format>
#include <string_view>

extern template std::__format::_Sink_iter<char> std::__format::__do_vformat_to<char, 1>(
    std::__format::_Sink_iter<char>, std::string_view, std::format_context&);
