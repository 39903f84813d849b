// The formats of `kgen report`.
#pragma once

#include <string>
#include <vector>

#include "tuner/report/markup.h"
#include "tuner/report/view.h"

namespace kgen::report {

// These show the latest run of each series, and the series' history.
std::string text_report(const std::vector<Series>& all);
std::string markdown_report(const std::vector<Series>& all);
std::string html_report(const std::vector<Series>& all);  // one file, with no script or link

// Every run, as one YAML mapping. Throws InputError if a manifest's digests are not its own.
std::string kernelindex_submission(const std::vector<Series>& all);

// With a heading.
Rows history_rows(const Series& series);

}  // namespace kgen::report
