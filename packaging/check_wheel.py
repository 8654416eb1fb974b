"""Fails unless the wheel works on every system that its platform tag names.

`auditwheel show` counts the symbols of libstdc++ against the system's copy, even if the wheel has its own.
That is right for an extension module, which shares Python's process, but this wheel has only programs. So
this is auditwheel's verdict without the symbols of the libraries that the wheel holds.
"""

import sys
import zipfile
from pathlib import Path

from auditwheel.wheel_abi import analyze_wheel_abi

wheel = Path(sys.argv[1])
with zipfile.ZipFile(wheel) as files:
    bundled = {Path(name).name for name in files.namelist()}
audit = analyze_wheel_abi(None, None, wheel, frozenset(), disable_isa_ext_check=False, allow_graft=False)
of_system = {name: versions for name, versions in audit.versioned_symbols.items() if name not in bundled}
allowed = {
    "versions of symbols": audit.policies.versioned_symbols_policy(of_system),
    "libraries": min(audit.ref_policy, audit.blacklist_policy),
    "instructions": audit.machine_policy,
}
claimed = audit.policies.get_policy_by_name(wheel.stem.rpartition("-")[2])
for need, policy in allowed.items():
    if policy < claimed:
        sys.exit(f"The {need} that {wheel.name} needs allow only the tag {policy.name}")
