#pragma once

#include <deque>
#include <string_view>

#include "chat/json_schema/node.h"
#include "chat/json_schema/schema.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {

/// A schema's JSON, parsed into a graph of nodes. All differences between JSON Schema drafts are handled
/// here.
class SchemaDocument {
public:
    SchemaDocument(std::string_view json, Strictness strictness);
    SchemaDocument(const SchemaDocument&) = delete;
    SchemaDocument& operator=(const SchemaDocument&) = delete;

    [[nodiscard]] const Node& root() const { return nodes_.front(); }

    /// Whether it is `{}`.
    [[nodiscard]] bool is_blank() const { return json_.type == Type::object && json_.children.empty(); }

private:
    Value json_;
    std::deque<Node> nodes_;
};

}  // namespace reprise::json_schema
