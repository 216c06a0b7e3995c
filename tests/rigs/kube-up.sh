#!/usr/bin/env bash
# A real Kubernetes control plane (no kubelet, no containers) on loopback, for tests.
#   kube-up.sh DIR [--scheduler]   start empty, wait until ready
#   kube-up.sh DIR --controllers   the same, with the scheduler and the workloads' controllers
#   kube-up.sh DIR down            stop what was started
# Writes DIR/kubeconfig and DIR/pids. Contexts: "admin" (default, system:masters) and
# "app" (user "app", no rights until a role is bound to it).
# KUBE_ENV: where install.sh put the binaries. KUBE_API_FLAGS: more flags for the API server.
set -euo pipefail
usage() { echo "usage: $0 DIR [--scheduler|--controllers|down]" >&2; exit 2; }
[[ $# -ge 1 && $# -le 2 && $1 != -* ]] || usage
mode=${2:-}
[[ -z $mode || $mode == --scheduler || $mode == --controllers || $mode == down ]] || usage
mkdir -p "$1"
dir=$(cd "$1" && pwd)
run=$dir/kube-run
env=$KUBE_ENV
read -ra api_flags <<<"${KUBE_API_FLAGS:-}"

# True only while the pid is a process of this cluster: pids get reused.
ours() { grep -qaF -- "$run/" "/proc/$1/cmdline" 2>/dev/null; }

down() {
  [[ -f $dir/pids ]] || return 0
  local pid
  for pid in $(tac "$dir/pids"); do
    # The data is thrown away at the next start, so skip the slow graceful stop.
    if ours "$pid"; then kill -KILL "$pid" 2>/dev/null || true; fi
    for _ in {1..100}; do ours "$pid" || break; sleep 0.05; done
  done
  rm -f "$dir/pids" "$dir/kubeconfig"
}

start() { # NAME ARGS...
  nohup "$env/bin/$1" "${@:2}" </dev/null >"$run/$1.log" 2>&1 &
  last=$!
  echo "$last" >>"$dir/pids"
  disown
}

await() { # NAME CURL-ARGS...
  local deadline=$((SECONDS + 120))
  until curl -fs --noproxy '*' -m 2 -o /dev/null "${@:2}"; do
    if ! kill -0 "$last" 2>/dev/null || ((SECONDS > deadline)); then
      echo "$1 did not become ready:" >&2
      tail -n 20 "$run/$1.log" >&2
      exit 1
    fi
    sleep 0.1
  done
}

if [[ $mode == down ]]; then down; exit 0; fi
for pid in $(cat "$dir/pids" 2>/dev/null); do
  if ours "$pid"; then echo "already running; first run: $0 $1 down" >&2; exit 1; fi
done

umask 077
rm -rf "$run" "$dir/pids"
mkdir "$run"
trap down EXIT
read -r etcd_port peer_port api_port sched_port manager_port < <(python3 -c '
import socket
socks = [socket.create_server(("127.0.0.1", 0)) for _ in range(5)]
print(*(s.getsockname()[1] for s in socks))')
admin=$(openssl rand -hex 16) app=$(openssl rand -hex 16)
printf '%s,admin,admin,system:masters\n%s,app,app\n' "$admin" "$app" >"$run/tokens.csv"
openssl ecparam -name prime256v1 -genkey -noout -out "$run/sa.key"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30 -subj /CN=kube-test \
  -addext subjectAltName=IP:127.0.0.1 -keyout "$run/tls.key" -out "$run/tls.crt" 2>/dev/null
etcd_url=http://127.0.0.1:$etcd_port peer_url=http://127.0.0.1:$peer_port api_url=https://127.0.0.1:$api_port
tls=(--bind-address=127.0.0.1 --tls-cert-file="$run/tls.crt" --tls-private-key-file="$run/tls.key")

cat >"$dir/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: admin
clusters:
- {name: test, cluster: {server: "$api_url", certificate-authority-data: "$(base64 -w0 "$run/tls.crt")"}}
users:
- {name: admin, user: {token: "$admin"}}
- {name: app, user: {token: "$app"}}
contexts:
- {name: admin, context: {cluster: test, user: admin}}
- {name: app, context: {cluster: test, user: app}}
END

start etcd --data-dir="$run/etcd" --unsafe-no-fsync --log-level=warn \
  --listen-client-urls="$etcd_url" --advertise-client-urls="$etcd_url" --listen-peer-urls="$peer_url" \
  --initial-advertise-peer-urls="$peer_url" --initial-cluster="default=$peer_url"
await etcd "$etcd_url/health"

# No controller creates service accounts or lifts the not-ready taint from new
# nodes, so those two admission plugins are off.
start kube-apiserver "${tls[@]}" --secure-port="$api_port" --etcd-servers="$etcd_url" \
  --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 \
  --token-auth-file="$run/tokens.csv" --authorization-mode=RBAC \
  --service-account-issuer="$api_url" --service-account-key-file="$run/sa.key" \
  --service-account-signing-key-file="$run/sa.key" \
  --disable-admission-plugins=ServiceAccount,TaintNodesByCondition "${api_flags[@]}"
auth=(--cacert "$run/tls.crt" -H "Authorization: Bearer $admin")
await kube-apiserver "${auth[@]}" "$api_url/readyz"
await kube-apiserver "${auth[@]}" "$api_url/api/v1/namespaces/default"

if [[ -n $mode ]]; then
  start kube-scheduler "${tls[@]}" --secure-port="$sched_port" --kubeconfig="$dir/kubeconfig" --leader-elect=false
  await kube-scheduler --cacert "$run/tls.crt" "https://127.0.0.1:$sched_port/readyz"
fi
if [[ $mode == --controllers ]]; then
  # The node controllers stay off: with no kubelet's heartbeat, they would evict every pod.
  start kube-controller-manager "${tls[@]}" --secure-port="$manager_port" --kubeconfig="$dir/kubeconfig" \
    --leader-elect=false --controllers=deployment,replicaset,daemonset,job,disruption,garbagecollector
  await kube-controller-manager --cacert "$run/tls.crt" "https://127.0.0.1:$manager_port/healthz"
fi
trap - EXIT
printf 'export KUBECONFIG=%q\n' "$dir/kubeconfig"
