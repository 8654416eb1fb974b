#include "server/admin/findings_json.h"

#include <nlohmann/json.hpp>

namespace reprise::server {

Json findings_json(const disk::VerifyReport& findings) {
    return {{"object", "cache.findings"},        {"clean", findings.is_clean()},
            {"records", findings.sound.records}, {"bytes", findings.sound.bytes},
            {"damaged", findings.damaged},       {"missing", findings.missing},
            {"strays", findings.strays},         {"index_damaged", findings.is_index_damaged}};
}

}  // namespace reprise::server
