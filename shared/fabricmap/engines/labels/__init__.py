"""A node's place as labels: what `k8s` writes, and `nfd`, `kueue`, `kai` and `grove` build on."""
