#pragma once

#include "app/check/report.h"

// The result of `reprise check` on stdout. docs/check.md describes both forms.
namespace reprise::cli {

void print_report(const check::Report& report);
void print_report_json(const check::Report& report);

}  // namespace reprise::cli
