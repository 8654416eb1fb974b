# shellcheck shell=bash
# Runs in the new root of scripts/test-package. The archive comes first, while there is no Python and no certificate.
set -euo pipefail

# as_new_user NAME ARG...: runs as_user.sh in an empty home folder, with nothing of the caller's environment.
as_new_user() {
    local variables
    mapfile -t variables </given/variables
    install -d -o nobody "/home/$1"
    setpriv --reuid=nobody --regid=nogroup --clear-groups env --ignore-environment --chdir="/home/$1" \
        HOME="/home/$1" PATH=/usr/bin:/bin "${variables[@]}" bash /given/as_user.sh "$2" </dev/null
}

test ! -e /etc/ssl/certs
as_new_user 'first user' archive

DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends python3-venv >/dev/null
cat /given/authorities.crt >>/etc/ssl/certs/ca-certificates.crt
as_new_user 'second user' wheel
