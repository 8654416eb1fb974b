#include "app/answers/source.h"

#include "app/document_prefixes.h"

namespace reprise::app {

void stamp_source(scheduler::Request::Document& part, const Source& source) {
    if (source.is_stored()) {
        stamp_version(part, source.info);
    } else {
        part.digest = digest_of_text(source.text);
        part.fetched_at = unix_nanoseconds();
    }
}

}  // namespace reprise::app
