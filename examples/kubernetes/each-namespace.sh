#!/bin/sh
# Runs job.yaml in each namespace at once, and prints the reports.
# Exits as `rawprobe check` does: 1 if any failed, else 3 if any gave no verdict, else 0.
set -u
if [ $# -lt 2 ] || [ ! -f "$1" ]; then
    echo "usage: each-namespace.sh POLICY NAMESPACE..." >&2
    exit 2
fi
policy=$1
shift

start() {
    kubectl create configmap rawprobe-job-policy --from-file="policy.toml=$policy" \
        --dry-run=client -o yaml | kubectl -n "$1" apply -f - >&2 &&
        kubectl -n "$1" create -f "$(dirname "$0")/job.yaml" -o 'jsonpath={.metadata.name}'
}

# A Job has no condition until it ends, one way or the other.
exit_code() {
    kubectl -n "$1" wait "job/$2" --for='jsonpath={.status.conditions[0].status}=True' \
        --timeout=300s >/dev/null &&
        kubectl -n "$1" get pods -l "job-name=$2" \
            -o 'jsonpath={.items[0].status.containerStatuses[0].state.terminated.exitCode}'
}

started=
for namespace in "$@"; do
    started="$started $namespace/$(start "$namespace")"
done

worst=0
for each in $started; do
    namespace=${each%/*} job=${each#*/}
    case $([ -n "$job" ] && exit_code "$namespace" "$job") in
        0) verdict=pass ;;
        1) verdict=fail worst=1 ;;
        *) verdict=inconclusive; [ "$worst" = 1 ] || worst=3 ;;
    esac
    echo "== $namespace: $verdict"
    [ -z "$job" ] || kubectl -n "$namespace" logs "job/$job"
done
exit "$worst"
