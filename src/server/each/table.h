#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "server/each/job.h"
#include "server/http/json.h"

namespace reprise::server {

/// Lays a job's answers out as a table, so that every client shows the same one. A question has a column, or
/// one for each member that the schema names, and with `cites` one more for its citations.
class EachTable {
public:
    /// `job` must outlive this.
    EachTable(const EachJob& job, bool cites);

    /// The headings of a row's `cells`.
    [[nodiscard]] Json columns() const;

    /// One chat completion with a choice for each question, and with `document` and `cells`.
    [[nodiscard]] Json row(size_t document, std::span<const EachAnswer> answers) const;

private:
    /// The headings of one question's cells. That of a whole answer is blank.
    [[nodiscard]] std::vector<std::string> parts() const;
    [[nodiscard]] Json cells_of(const EachAnswer& answer) const;

    const EachJob& job_;
    std::vector<std::string> members_;
    bool cites_;
};

}  // namespace reprise::server
