#!/usr/bin/env bash
# Creates one cluster's certificate authority, and certificates for its scheduler, workers and clients.
# Usage: make-certificates.sh [DIRECTORY [DAYS]]
set -euo pipefail
directory=${1:-$(dirname "$0")/certificates}
days=${2:-365}

exit_with_error() {
    echo "make-certificates.sh: $1" >&2
    exit 2
}
[[ $days =~ ^[1-9][0-9]*$ ]] || exit_with_error "DAYS must be a positive integer, not '$days'."
[[ ! -e $directory ]] || exit_with_error "$directory exists already. Remove it, or name another directory."
command -v openssl >/dev/null || exit_with_error "openssl is not installed."

umask 077
mkdir -p -- "$directory"
cd -- "$directory"
directory=$PWD
# The authority's key is deleted, so no further certificate can be issued for this cluster.
trap 'rm -f -- *.key' EXIT
echo '*' >.gitignore

# Prints a certificate for a new key, which it writes to NAME.key.
issue_certificate() {
    local name=$1
    shift
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
    openssl req -config /dev/null -x509 -key "$name.key" -subj "/CN=distfs $name" -days "$days" \
        -addext subjectKeyIdentifier=hash "$@"
}

issue_certificate ca -addext basicConstraints=critical,CA:true -addext keyUsage=critical,keyCertSign >ca.pem
for role in scheduler worker client; do
    issue_certificate "$role" -CA ca.pem -CAkey ca.key -addext authorityKeyIdentifier=keyid \
        -addext basicConstraints=critical,CA:false -addext keyUsage=critical,digitalSignature >"$role.pem"
    cat "$role.key" >>"$role.pem"
done
# Containers read these as another user. On the host, the directory's mode keeps them private.
chmod 644 ca.pem scheduler.pem worker.pem

cat >client.env <<END
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$(printf %q "$directory/ca.pem")
# All three roles, so that a local cluster started from this shell uses TLS too.
export DASK_DISTRIBUTED__COMM__TLS__{CLIENT,SCHEDULER,WORKER}__CERT=$(printf %q "$directory/client.pem")
END
printf 'To use the certificates as a client:  source %q\n' "$directory/client.env"
